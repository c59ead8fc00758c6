"""One workload from a requester to a responder."""

from msgspec import Struct

from rdmacheck.evidence.run import Count, Job, Pair
from rdmacheck.plan.workload import Operation, PathMtu, Transport
from rdmacheck.prediction import Prediction, predict


class SettledWorkload(Struct, frozen=True):
    """A plan's workload, with nothing left to choose."""

    transport: Transport
    op: Operation
    size: int
    count: int
    mtu: int
    ip: int

    def __str__(self) -> str:
        return f"{self.transport} {self.op} {self.count:,} x {self.size:,} B"


class TransferJob(Job, tag="transfer", kw_only=True):
    ends: Pair
    transport: Transport
    op: Operation
    size: int
    count: Count
    mtu: PathMtu
    ack_timeout: int = 18
    retry_count: int = 6
    #: Also try ordinary UDP between the ends.
    probe: bool = False
    #: Connect through rdma_cm.
    through_cm: bool = False

    @property
    def workload(self) -> SettledWorkload:
        return SettledWorkload(self.transport, self.op, self.size, self.count, self.mtu, self.ip)

    @property
    def prediction(self) -> Prediction:
        return predict(self.transport, self.op, self.size, self.count, self.mtu, self.ip)

    @property
    def is_loopback(self) -> bool:
        return self.ends[0] == self.ends[1]

    @property
    def title(self) -> str:
        return f"{self.ends[0].host} -> {self.ends[1].host} {self.workload}"
