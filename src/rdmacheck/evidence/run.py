"""The saved run: everything that the checks need, so that it can be judged again with no cluster.

These classes are the file format, with the job type that each scenario adds. A new field needs a default, or older
runs would stop opening.
"""

from typing import Annotated, Any, Generic, Literal, TypedDict

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from typing_extensions import TypeVar

from rdmacheck.counters.port import PortId
from rdmacheck.counters.readings import Folder
from rdmacheck.evidence.kinds import job_types
from rdmacheck.evidence.silence import cause_of_silence
from rdmacheck.evidence.snapshot import Bond
from rdmacheck.evidence.soak import Soak
from rdmacheck.results import Cause

RUN_FORMAT = 1

Count = Annotated[int, Meta(ge=1)]
Pair = Annotated[list[PortId], Meta(min_length=2, max_length=2)]
IpVersion = Literal[4, 6]
FailureKind = Literal[
    "unsupported", "device", "stalled", "internal", "dead_path", "deadline", "stopped", "peer_left", "peer_lost"
]
Feature = Literal["atomics", "multicast", "uc", "ud"]
Own = TypeVar("Own")


class Link(Struct):
    state: str | None
    #: Changes when the device is made anew. None where it is gone.
    instance: int | None
    downs: int


class Gid(Struct, omit_defaults=True):
    gid: str
    index: int
    netdev: str | None = None
    subnet: str | None = None
    #: Its interface is a VLAN.
    is_tagged: bool = False


class Identity(TypedDict, total=False):
    #: The module that the device's driver link names.
    driver: str | None
    #: The interface under a software device.
    parent: str | None
    hca_type: str | None
    node_type: str | None
    node_guid: str | None
    firmware: str | None


class SurveyedBond(Bond):
    #: The members that have no link.
    down: tuple[str, ...] = ()


class PortSurvey(Struct, omit_defaults=True):
    """A port as the run found it."""

    device: str
    port: int
    link: Link
    identity: Identity = {}
    emulated: str | None = None
    link_layer: str | None = None
    lid: int | None = None
    netdev: str | None = None
    netdev_mtu: int | None = None
    active_mtu: int = 0
    lifespan: int | None = None
    #: By IP version.
    gids: dict[str, Gid] = {}
    #: Likewise, on iWARP and InfiniBand: the IP address by which rdma_cm knows it.
    addresses: dict[str, str] = {}
    counters: dict[str, Folder] = {}
    #: When they were read, on the node's monotonic clock.
    at: float | None = None
    #: Why the device could not be opened.
    error: str | None = None
    pci: str | None = None
    #: Its place in `rdmacheck_devices`, where that names one port for each rail.
    rail: int | None = None
    #: The switch that it is cabled to, as the inventory or LLDP says.
    switch: str | None = None
    lacks: list[Feature] = []
    needs_grh: bool = False
    #: It leads to the host's own NVLink switches, and to no other host.
    manages_switches: bool = False
    bond: SurveyedBond | None = None


class Reading(Struct, omit_defaults=True):
    """The counters that differ from the survey's, at a time on the node's monotonic clock."""

    folders: dict[str, Folder]
    at: float
    #: The reading before this one, where the port never went quiet.
    earlier: "Reading | None" = None


class Failure(Struct, omit_defaults=True):
    kind: FailureKind
    message: str
    peer: str | None = None


class Delivery(Struct):
    distinct: int
    copies: int


class RollCall(Struct):
    """The other ends whose message did not arrive here, and those whose message arrived more than once."""

    missed: list[int] = []
    repeated: list[int] = []


class PmaAnswer(Struct, omit_defaults=True):
    route: str
    attribute: str
    status: Literal["ok", "unsupported", "timeout", "unavailable", "error"]
    reason: str | None = None
    fields: dict[str, int] = {}
    saturated: list[str] = []
    defects: list[str] = []
    requests_sent: int = 0


class Record(Struct, omit_defaults=True):
    """What one end of one job saw."""

    job: int
    end: int
    #: As it was when the job ended.
    link: Link
    readings: list[Reading] = []
    failure: Failure | None = None
    #: Successful completions, and the others by status.
    completed: int = 0
    errors: dict[str, int] = {}
    #: Messages that arrived here: intact, altered (`damage` describes the first), or for a second time.
    verified: int = 0
    damaged: int = 0
    duplicates: int = 0
    damage: str | None = None
    seconds: float = 0.0
    #: The longest that the agent or its device did not run, where that was seconds.
    stood_still: float = 0.0
    plain_udp: bool | None = None
    qpns: list[int] = []
    #: Multicast: by phase, then by queue pair.
    deliveries: list[list[Delivery]] = []
    roll_call: RollCall | None = None
    answers: list[PmaAnswer] = []
    measured: float | None = None
    #: What a scenario saw that has no field above.
    own: dict[str, Any] = {}

    def own_as(self, kind: type[Own]) -> Own | None:
        """None where the node sent something else."""
        try:
            return msgspec.convert(self.own, kind)
        except msgspec.ValidationError:
            return None


class HostProblem(Struct):
    kind: Literal["unreachable", "error"]
    message: str

    @property
    def cause(self) -> Cause:
        return cause_of_silence(self.message) if self.kind == "unreachable" else Cause.UNDETERMINED


class HostEvidence(Struct, omit_defaults=True):
    kernel: str | None = None
    #: Whether the inventory named this host's devices, and how.
    devices_named: bool = False
    devices: list[str] = []
    #: Those of the names, patterns apart, that no port has.
    devices_missing: list[str] = []
    ports: list[PortSurvey] = []
    records: list[Record] = []
    #: The last known state of each of `ports`.
    links: list[Link] = []
    kernel_complaints: list[str] = []
    problem: HostProblem | None = None


class Job(Struct, tag_field="kind", kw_only=True):
    """What every scenario's job has. Its `kind` is the scenario's name in the table."""

    id: int = 0
    ends: Annotated[list[PortId], Meta(min_length=1)]
    ip: IpVersion
    #: Seconds from when all ends have arrived.
    timeout: float = 120.0
    #: How long the counters must stand still before a reading counts, beyond the port's `lifespan`.
    quiet_seconds: float = 0.0
    traffic_class: int = 0
    service_level: int = 0
    pkey_index: int = 0
    rule: Literal["auto", "exact", "bounded"] = "auto"
    #: The port that this job puts to a second test.
    retest_of: PortId | None = None
    #: The job whose doubtful evidence this one is to settle.
    repeat_of: int | None = None

    @property
    def is_second_try(self) -> bool:
        return self.retest_of is not None or self.repeat_of is not None

    def inconsistency(self) -> str | None:
        """What is wrong with a stored job that its types cannot show."""
        return None


class Phase(Struct):
    """One step of a multicast job."""

    name: str
    sender: int
    #: By end: whether each of its two queue pairs is attached, and whether the agent joins the IP group.
    attached: list[tuple[bool, bool]]
    join_ip: list[bool]


class Omission(Struct, frozen=True):
    """Something that the plan asks for and that could not be scheduled."""

    check: str
    reason: str
    ends: tuple[PortId, ...] = ()
    #: True where the device lacks the feature or the plan leaves the port out; False where it should have run.
    excused: bool = True
    #: The fault that would account for it. Unset in the first release's runs, until `store` has opened them.
    cause: Cause | UnsetType | None = UNSET
    #: It is excused, but a pass without it would mislead.
    warns: bool = False


class Demands(Struct):
    """The keys of a stored plan that the checks read."""

    recovered_loss: Literal["fail", "warn"] = "fail"
    mtu_mismatch: Literal["fail", "warn"] = "fail"
    optional_counters: list[str] = []


AnyJob = TypeVar("AnyJob", bound=Job, default=Job)


class Run(Struct, Generic[AnyJob], kw_only=True):
    format: int = RUN_FORMAT
    kind: Literal["run"] = "run"
    id: str
    #: UTC, in ISO 8601. `finished` is None for a run that was interrupted.
    started: str
    finished: str | None = None
    plan: dict[str, Any]
    hosts: dict[str, HostEvidence]
    jobs: list[AnyJob] = []
    omissions: list[Omission] = []
    soak: Soak | None = None

    @property
    def demands(self) -> Demands:
        return msgspec.convert(self.plan, Demands)


def __getattr__(name: str) -> Any:
    """Each scenario's job type, such as `TransferJob`, can be imported from here too."""
    for job_type in job_types() if name.endswith("Job") else ():
        if job_type.__name__ == name:
            return job_type
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
