"""One group's messages, through phases of membership."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from rdmacheck.evidence.run import Count, Job, Phase
from rdmacheck.prediction import Flow, predict

Loopback = Literal["linux", "proposed"]


class Dealing(Struct, frozen=True):
    """What the jobs share that one subnet was dealt into."""

    #: Tells them from those of other subnets and groups.
    number: int
    #: The address that a single job would have had.
    group: str


class MulticastJob(Job, tag="multicast", kw_only=True):
    group: str
    count: Count
    size: int
    phases: list[Phase]
    #: By end: the loopback behaviour that it is held to.
    behaviours: list[Loopback]
    join_seconds: float = 0.0
    #: Give every end's first queue pair the same number.
    match_qpn: bool = False
    #: After the phases, every end sends one message to all.
    roll_call: bool = False
    #: Join through rdma_cm.
    through_cm: bool = False
    #: Unset where the job has its whole subnet.
    dealing: Dealing | UnsetType = UNSET

    @property
    def is_dealt(self) -> bool:
        return self.dealing is not UNSET

    @property
    def planned_group(self) -> str:
        """It names the test, which stays the same when hosts come and go and the rest are dealt anew."""
        return self.group if self.dealing is UNSET else self.dealing.group

    def flow(self, messages: int) -> Flow:
        return predict("ud", "send", self.size, messages, 4096, self.ip).requester

    def inconsistency(self) -> str | None:
        ends = len(self.ends)
        if len(self.behaviours) == ends and all(_fits(phase, ends) for phase in self.phases):
            return None
        return f"the phases of job {self.id} do not match its ends"


def _fits(phase: Phase, ends: int) -> bool:
    return len(phase.attached) == len(phase.join_ip) == ends and 0 <= phase.sender < ends
