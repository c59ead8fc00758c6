"""Read the topology that `ibnetdiscover` prints, and the node-name map that it takes."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from rdmacheck.errors import InputError
from rdmacheck.support.files import decode_text, read_bytes, read_text, unpacked

MAX_TOPOLOGY_BYTES = 2**26
_MAX_MAP_BYTES = 2**24
_MOST_PORTS = 254

Kind = Literal["adapter", "switch", "router"]
_KINDS: dict[str, Kind] = {"switch": "switch", "ca": "adapter", "hca": "adapter", "rt": "router"}
_NODE = re.compile(r'(switch|ca|hca|rt)\s+(\d{1,4})\s+"([^"]+)"\s*(?:#(.*))?', re.IGNORECASE)
#: After a port's number may come its label on a chassis, and an adapter's port GUID.
_NUMBER = r"\[(\d{1,4})\](?:\[ext \d+\])?\s*(?:\([0-9a-f]+\)\s*)?"
_PORT = re.compile(rf'{_NUMBER}"([^"]+)"{_NUMBER}(?:#(.*))?', re.IGNORECASE)
_SETTING = re.compile(r"(vendid|devid|sysimgguid|switchguid|caguid|rtguid)\s*=\s*0x([0-9a-f]{1,16})\b.*", re.IGNORECASE)
_HEADING = re.compile(r"(#|chassis \d|non-chassis nodes|hostname:)", re.IGNORECASE)
_ORIGIN = re.compile(r"#\s*initiated from node ([0-9a-f]{16})", re.IGNORECASE)
_GUID_IN_ID = re.compile(r"[shr]-([0-9a-f]{16})", re.IGNORECASE)
_RATE = re.compile(r"\b(1|2|4|8|12)x([A-Z]DR(?:10)?)\b", re.IGNORECASE)
_MAPPING = re.compile(r'0x([0-9a-f]{1,16})\s+(?:"([^"]+)"|([^"#\s][^"#]*?))\s*(?:#.*)?', re.IGNORECASE)


@dataclass(frozen=True)
class WrittenNode:
    kind: Kind
    port_count: int
    description: str
    #: None in a file that was written by hand, with names alone.
    guid: str | None = None
    device_id: int = 0


class WrittenCable(NamedTuple):
    """Each end is a node's id and a port's number."""

    one: tuple[str, int]
    other: tuple[str, int]
    width: int | None = None
    speed: str | None = None


@dataclass
class Wiring:
    #: By the id that the file gives each.
    nodes: dict[str, WrittenNode] = field(default_factory=dict)
    cables: list[WrittenCable] = field(default_factory=list)
    #: The GUID of the node that the file was made on.
    origin: str | None = None


def load_wiring(path: Path) -> Wiring:
    """Gzipped or not."""
    text = decode_text(unpacked(read_bytes(path, MAX_TOPOLOGY_BYTES), MAX_TOPOLOGY_BYTES, path), path)
    # A copy from a web page has no-break spaces.
    return _Reader(path).read(text.replace("\xa0", " "))


class _Reader:
    def __init__(self, source: Path) -> None:
        self._source = source
        self._wiring = Wiring()
        self._settings: dict[str, int] = {}
        self._node: str | None = None
        self._guids: set[str] = set()
        #: Each end's far end, with the line that first said so.
        self._beyond: dict[tuple[str, int], tuple[tuple[str, int], int]] = {}

    def read(self, text: str) -> Wiring:
        for number, line in enumerate(map(str.strip, text.split("\n")), 1):
            if port := _PORT.fullmatch(line):
                self._add_cable(port, number)
            elif node := _NODE.fullmatch(line):
                self._add_node(node, number)
            elif setting := _SETTING.fullmatch(line):
                self._settings[setting[1].lower()] = int(setting[2], 16)
            elif origin := _ORIGIN.match(line):
                self._wiring.origin = origin[1].lower()
            elif line and not _HEADING.match(line):
                raise self._error(number, f"'{line[:60]}' is no part of what `ibnetdiscover` prints")
        if not self._wiring.cables:
            raise InputError(f"{self._source}: it holds no cable; save the output of `ibnetdiscover` in it")
        self._check_ends()
        return self._wiring

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._source}: line {line}: {problem}")

    def _add_node(self, match: re.Match[str], line: int) -> None:
        kind, port_count, name, comment = match.groups("")
        self._node, guid = _id(name), self._guid(name)
        if self._node in self._wiring.nodes or guid in self._guids:
            raise self._error(line, f"{name} is described twice")
        if not 1 <= int(port_count) <= _MOST_PORTS:
            raise self._error(line, f"a node has 1 to {_MOST_PORTS} ports, not {port_count}")
        quoted = comment.partition('"')[2].rpartition('"')[0].strip()
        description = quoted or ("" if _GUID_IN_ID.fullmatch(name) else name)
        device_id = self._settings.get("devid", 0)
        self._wiring.nodes[self._node] = WrittenNode(
            _KINDS[kind.lower()], int(port_count), description, guid, device_id
        )
        self._guids.update(filter(None, [guid]))
        self._settings = {}

    def _guid(self, name: str) -> str | None:
        if in_name := _GUID_IN_ID.fullmatch(name):
            return in_name[1].lower()
        stated = (self._settings[key] for key in ("switchguid", "caguid", "rtguid") if key in self._settings)
        return next((f"{guid:016x}" for guid in stated), None)

    def _add_cable(self, match: re.Match[str], line: int) -> None:
        if self._node is None:
            raise self._error(line, "a port comes before any node; is the top of the file missing?")
        near, far = (self._node, int(match[1])), (_id(match[2]), int(match[3]))
        if near == far:
            raise self._error(line, "a port is cabled to itself")
        is_new = near not in self._beyond
        for end, other in (near, far), (far, near):
            stated, first_line = self._beyond.setdefault(end, (other, line))
            if stated != other:
                raise self._error(line, f"port {end[1]} of {end[0]} has another cable on line {first_line}")
        if is_new:
            rate = _RATE.search((match[4] or "").rpartition('"')[2])
            cable = WrittenCable(near, far, int(rate[1]), rate[2].upper()) if rate else WrittenCable(near, far)
            self._wiring.cables.append(cable)

    def _check_ends(self) -> None:
        for (name, port), (_, line) in self._beyond.items():
            if name not in self._wiring.nodes:
                raise self._error(line, f"{name} is not described anywhere; is the file cut short?")
            if not 1 <= port <= self._wiring.nodes[name].port_count:
                raise self._error(line, f"{name} has no port {port}")


def _id(name: str) -> str:
    return name.lower() if _GUID_IN_ID.fullmatch(name) else name


def load_name_map(path: Path) -> dict[str, str]:
    """Names by GUID. A GUID that is given twice keeps its last name."""
    names = {}
    for number, line in enumerate(map(str.strip, read_text(path, _MAX_MAP_BYTES).split("\n")), 1):
        if mapping := _MAPPING.fullmatch(line):
            names[f"{int(mapping[1], 16):016x}"] = (mapping[2] or mapping[3]).strip()
        elif line and not line.startswith("#"):
            expected = 'a GUID and a name, as in 0x0002c90300001234 "leaf1"'
            raise InputError(f"{path}: line {number}: expected {expected}, not '{line[:60]}'")
    return names
