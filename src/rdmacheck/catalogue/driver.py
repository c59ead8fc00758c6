"""A driver, and the description of each of its counters."""

from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from rdmacheck.catalogue.capabilities import Capabilities

FIGURES = ("tx_bytes", "rx_bytes", "tx_packets", "rx_packets")
_ALL_ONES = (1 << 64) - 1
NARROW_SUFFIX = ",32"

#: What a counter does at the top of its range.
Overflow = Literal["wraps", "sticks", "unconfirmed"]


class Kind(StrEnum):
    ERROR = "error"
    CONGESTION = "congestion"
    TRAFFIC = "traffic"
    GAUGE = "gauge"
    SETTING = "setting"


class Counter(Struct, frozen=True, forbid_unknown_fields=True):
    kind: Kind
    #: A finer class than the kind, such as `link`, `retransmission` or `drop`: see `data/categories.toml`.
    category: str
    meaning: str
    advice: str
    #: For `rdmacheck explain`: what lies behind the whole category, and what is easy to get wrong about this counter.
    background: str = ""
    note: str = ""
    #: A word is 4 bytes.
    unit: Literal["events", "packets", "bytes", "words", "ticks", "flits", "milliseconds"] = "events"
    width: Annotated[int, Meta(ge=1, le=64)] = 64
    overflow: Overflow = "wraps"
    #: The growth per hour above which an audit fails. Only error counters have one; with `inf` they only warn.
    per_hour: int | float | None = None
    #: What a sound host may count while it starts. Up to this value, a counter that does not grow is no finding.
    at_start: int = 0
    #: It cannot survive a restart, as one in the card can.
    kept_by_kernel: bool = False
    #: Exists only while someone has enabled it, and restarts from zero each time.
    optional: bool = False
    #: `tx` or `rx` on drop counters that account exactly for packets missing from the packet counters.
    direction: Literal["tx", "rx"] | None = None

    def is_saturated(self, value: int) -> bool:
        # A wide counter is too unlikely to be caught passing its maximum, whatever it is said to do there.
        return value == _ALL_ONES or (value == (1 << self.width) - 1 and (self.overflow != "wraps" or self.width >= 32))


class Driver(Struct, eq=False, dict=True, forbid_unknown_fields=True):
    """The fields are the keys of a driver's file."""

    #: None for a driver that the catalogue does not know. It still has the standard counters.
    name: str | None
    #: By folder, the counters that are the same on every driver. A name may be a shell pattern.
    common: dict[str, dict[str, Counter]] = {}
    counters: dict[str, Counter] = {}
    #: For each traffic figure, its sources in order of preference. A source is `folder/name`, or a sum of them.
    traffic: dict[str, list[str]] = {}
    capabilities: Capabilities = Capabilities()
    #: By the name of an emulator's profile, where that differs from the real device.
    emulated: dict[str, Capabilities] = {}
    #: What it is recognised by.
    modules: list[str] = []
    signatures: list[str] = []
    weak_signatures: list[str] = []
    models: list[str] = []
    has_parent: bool = False
    #: Its rate means nothing, and it has no firmware.
    software: bool = False
    prefer_standard: bool = False
    standard_overflow: Overflow = "sticks"
    all_ones_unreadable: bool = False
    device_covers_ports: bool = False

    def mistake(self) -> str | None:
        """What is wrong with its file that the types cannot show."""
        for figure, sources in self.traffic.items():
            if figure not in FIGURES:
                return f"[traffic] has '{figure}'; its keys are {', '.join(FIGURES)}"
            for path in " + ".join(sources).split(" + "):
                if self.describe(*path.partition("/")[::2]) is None:
                    return f"[traffic] takes {figure} from '{path}', which is not among its counters"
        return None

    @cached_property
    def _described(self) -> dict[tuple[str, str], Counter | None]:
        return {}

    def describe(self, folder: str, name: str) -> Counter | None:
        """The counter `name` of a folder (`hw_counters`, `netlink`, or one of `common`)."""
        key = (folder, name)
        if key not in self._described:
            self._described[key] = self._look_up(folder, name)
        return self._described[key]

    def described_names(self) -> set[str]:
        """Of every folder. Some are patterns."""
        return set(self.counters).union(*self.common.values())

    def is_unreadable(self, value: int) -> bool:
        return self.all_ones_unreadable and value == _ALL_ONES

    def _look_up(self, folder: str, name: str) -> Counter | None:
        if folder in self.common:
            return _find(self.common[folder], name)
        base = name.removesuffix(NARROW_SUFFIX)
        counter = _find(self.counters, base)
        if counter and base != name:
            return replace(counter, width=32, overflow="wraps")
        return counter


def _find(counters: dict[str, Counter], name: str) -> Counter | None:
    patterns = (counter for pattern, counter in counters.items() if fnmatchcase(name, pattern))
    return counters.get(name) or next(patterns, None)
