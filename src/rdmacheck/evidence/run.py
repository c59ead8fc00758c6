"""The saved run: everything that the checks need, so that it can be judged again with no cluster.

These classes are the file format. A new field needs a default, or older runs would stop opening.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from rdmacheck.plan.workload import Operation, PathMtu, Transport

RUN_FORMAT = 1

Count = Annotated[int, Meta(ge=1)]


class PortId(Struct, frozen=True, order=True):
    host: str
    device: str
    port: int

    def __str__(self) -> str:
        return f"{self.host} {self.device}/{self.port}"


Pair = Annotated[list[PortId], Meta(min_length=2, max_length=2)]


class Folder(Struct, omit_defaults=True):
    """One folder of counters. `errors` says why a counter could not be read; `*` stands for all."""

    values: dict[str, int] = {}
    errors: dict[str, str] = {}


class Link(Struct):
    state: str | None
    #: Changes when the device is made anew. None where it is gone.
    instance: int | None
    downs: int


class Gid(Struct):
    gid: str
    index: int


class PortSurvey(Struct, omit_defaults=True):
    """A port as the run found it."""

    device: str
    port: int
    link: Link
    identity: dict[str, str | None] = {}
    emulated: str | None = None
    link_layer: str | None = None
    lid: int | None = None
    netdev: str | None = None
    netdev_mtu: int | None = None
    active_mtu: int = 0
    lifespan: int | None = None
    #: By IP version.
    gids: dict[str, Gid] = {}
    counters: dict[str, Folder] = {}
    #: Why the device could not be opened.
    error: str | None = None


class Reading(Struct, omit_defaults=True):
    """The counters that differ from the survey's, at a time on the node's monotonic clock."""

    folders: dict[str, Folder]
    at: float
    #: The reading before this one, where the port never went quiet.
    earlier: "Reading | None" = None


class Failure(Struct, omit_defaults=True):
    kind: str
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
    status: str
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
    plain_udp: bool | None = None
    qpns: list[int] = []
    #: Multicast: by phase, then by queue pair.
    deliveries: list[list[Delivery]] = []
    roll_call: RollCall | None = None
    answers: list[PmaAnswer] = []
    measured: float | None = None


class HostProblem(Struct):
    kind: Literal["unreachable", "error"]
    message: str


class HostEvidence(Struct, omit_defaults=True):
    kernel: str | None = None
    #: The inventory named this host's devices, so each is expected to be up.
    devices_named: bool = False
    #: Those of the names, patterns apart, that no port has.
    devices_missing: list[str] = []
    ports: list[PortSurvey] = []
    records: list[Record] = []
    #: The last known state of each of `ports`.
    links: list[Link] = []
    kernel_complaints: list[str] = []
    problem: HostProblem | None = None


class _Job(Struct, tag_field="kind", kw_only=True):
    id: int = 0
    ends: Annotated[list[PortId], Meta(min_length=1)]
    ip: Literal[4, 6]
    #: Seconds from when all ends have arrived.
    timeout: float = 120.0
    #: How long the counters must stand still before a reading counts, beyond the port's `lifespan`.
    quiet_seconds: float = 0.0
    traffic_class: int = 0
    rule: Literal["auto", "exact", "bounded"] = "auto"
    #: The port that this job puts to a second test.
    retest_of: PortId | None = None


class TransferJob(_Job, tag="transfer", kw_only=True):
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


class Phase(Struct):
    name: str
    sender: int
    #: By end: whether each of its two queue pairs is attached, and whether the agent joins the IP group.
    attached: list[tuple[bool, bool]]
    join_ip: list[bool]


class MulticastJob(_Job, tag="multicast", kw_only=True):
    group: str
    count: Count
    size: int
    phases: list[Phase]
    #: By end: the loopback behaviour that it is held to.
    behaviours: list[Literal["linux", "proposed"]]
    join_seconds: float = 0.0
    #: Give every end's first queue pair the same number.
    match_qpn: bool = False
    #: After the phases, every end sends one message to all.
    roll_call: bool = False


class PmaJob(_Job, tag="pma", kw_only=True):
    ends: Pair
    route: str = "auto"


class PerftestJob(_Job, tag="perftest", kw_only=True):
    ends: Pair
    measure: Literal["bandwidth", "latency"]
    limit: float
    size: int
    count: Count


Job = TransferJob | MulticastJob | PmaJob | PerftestJob


class Omission(Struct, frozen=True):
    """Something that the plan asks for and that could not be scheduled."""

    check: str
    reason: str
    ends: tuple[PortId, ...] = ()
    #: True where the device lacks the feature or the plan leaves the port out; False where it should have run.
    excused: bool = True


class Run(Struct, kw_only=True):
    format: int = RUN_FORMAT
    kind: Literal["run"] = "run"
    id: str
    #: UTC, in ISO 8601. `finished` is None for a run that was interrupted.
    started: str
    finished: str | None = None
    plan: dict[str, Any]
    hosts: dict[str, HostEvidence]
    jobs: list[Job] = []
    omissions: list[Omission] = []
