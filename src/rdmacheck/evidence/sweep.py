"""The sweep: what an InfiniBand subnet said of its cables at one time. `docs/sweep.md` describes the stored form."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from rdmacheck.errors import InputError
from rdmacheck.evidence.snapshot import Count, Time
from rdmacheck.support.files import decode_text, read_bytes, unpacked
from rdmacheck.support.stored import refuse_long_numbers

SWEEP_FORMAT = 1
MAX_SWEEP_BYTES = 2**28

Port = Annotated[int, Meta(ge=0, le=255)]
Lid = Annotated[int, Meta(ge=0, le=0xFFFF)]
Lmc = Annotated[int, Meta(ge=0, le=7)]
#: A node's key and a port's number.
Socket = tuple[str, int]


class Node(Struct, omit_defaults=True, gc=False):
    guid: str
    kind: Literal["adapter", "switch", "router"]
    device_id: int
    port_count: int
    description: str = ""
    #: A switch has one for all its ports.
    lid: Lid = 0
    lmc: Lmc = 0
    #: The two masks of its performance agent's ClassPortInfo.
    capabilities: tuple[Count, Count] | None = None


class End(Struct, omit_defaults=True, gc=False):
    node: str
    port: Port
    #: An adapter has these for each port.
    guid: str | None = None
    lid: Lid = 0
    lmc: Lmc = 0
    #: Each holds only the counters that are above zero, and is None if it was not read.
    errors: dict[str, Count] | None = None
    traffic: dict[str, Count] | None = None
    #: Why one of those was not read.
    unread: str | None = None
    #: In a nightly baseline: by counter, the errors that were accepted.
    settled: dict[str, Count] | None = None

    @property
    def socket(self) -> Socket:
        return self.node, self.port


class Cable(Struct, omit_defaults=True, gc=False):
    ends: tuple[End, End]
    state: str | None = None
    width: Annotated[int, Meta(ge=1, le=12)] | None = None
    speed: str | None = None
    #: In a baseline: when it was read, if that was before the rest.
    time: Time | None = None


class BlindPort(Struct, gc=False):
    """Nothing is known of what lies beyond it. A switch's port that is neither blind nor cabled is down."""

    node: str
    port: Port
    why: str


class Member(Struct, omit_defaults=True):
    """A host of the inventory."""

    groups: list[str] = []
    #: Its variable `rdmacheck_policy`.
    policy: Any = None


class Sweep(Struct, kw_only=True):
    format: int = SWEEP_FORMAT
    kind: Literal["sweep"] = "sweep"
    time: Time
    seconds: float = 0
    #: The host and the port that it was taken from.
    origin: str = ""
    emulated: str | None = None
    #: How many were sent, as `smp` and `pma`.
    gets: dict[str, int] = {}
    #: Why it ended before it was done.
    stopped: str | None = None
    #: By GUID. A second node with the same GUID has `+2` after it.
    nodes: dict[str, Node]
    cables: list[Cable]
    blind: list[BlindPort] = []
    #: From a node-name map, by GUID.
    names: dict[str, str] = {}
    #: Every group of the inventory. None where there was no inventory.
    groups: list[str] | None = None
    members: dict[str, Member] = {}

    @property
    def is_whole(self) -> bool:
        has_all_counters = all(None not in (end.errors, end.traffic) for cable in self.cables for end in cable.ends)
        return has_all_counters and not self.blind and not self.stopped


class _Header(Struct):
    format: int = 0
    kind: str = ""


def load_sweep(path: Path) -> Sweep:
    """Gzipped or not."""
    content = unpacked(read_bytes(path, MAX_SWEEP_BYTES), MAX_SWEEP_BYTES, path)
    return decode_sweep(decode_text(content, path), path)


def decode_sweep(content: bytes | str, source: object) -> Sweep:
    refuse_long_numbers(content, source)
    try:
        header = msgspec.json.decode(content, type=_Header)
        if header.kind != "sweep":
            raise InputError(f"{source}: not a sweep, which is needed here; `rdmacheck sweep` makes one")
        if header.format > SWEEP_FORMAT:
            raise InputError(f"{source}: sweep format {header.format} is newer than this rdmacheck reads; upgrade it")
        sweep = msgspec.json.decode(content, type=Sweep)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{source}: not a whole sweep: {error}") from None
    named = {end.node for cable in sweep.cables for end in cable.ends} | {port.node for port in sweep.blind}
    if strangers := named - sweep.nodes.keys():
        raise InputError(f"{source}: the sweep is damaged: {min(strangers)} has a port and is not among its nodes")
    return sweep
