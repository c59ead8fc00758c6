"""Where the readers put what they find, so that several tools' words on one port end up together."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from rdmacheck.audit.sources.pasted import values
from rdmacheck.audit.sources.pasted.lines import Line
from rdmacheck.audit.sources.pasted.names import is_error_counter, plain_name
from rdmacheck.catalogue.perfquery_names import ERROR_NAMES
from rdmacheck.counters.port import is_active
from rdmacheck.evidence.snapshot import (
    NAMELESS_HOST,
    Device,
    Folders,
    Gap,
    Host,
    Interface,
    StoredFolder,
    StoredPort,
    Trouble,
)

#: The device's name where the paste gives none.
UNNAMED = "unnamed"
#: The node under whose name goes what is about a whole listing of the fabric.
FABRIC = "the fabric"

_STANDARD_FOLDERS = ("counters", "counters_ext")
_SSH_FAILURE = re.compile(r"'ssh: |host key verification|permission denied \(|UNREACHABLE|command timeout", re.I)


class Address(NamedTuple):
    device: str
    port: int = 1

    def __str__(self) -> str:
        return f"{self.device}/{self.port}"


class Record:
    """All that the paste says of one host."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.tools: dict[str, None] = {}
        #: The first line that names the host as one that was asked. A prompt does not.
        self.named_at: Line | None = None
        #: The ports whose standard counters were pasted, and so should all be there.
        self.asked_for_errors: set[Address] = set()
        #: A tool has said so, which is an answer too.
        self.has_no_devices = False
        #: Each name and value above zero that was read.
        self.counts: set[tuple[str, int]] = set()
        self._by_lid: dict[int | None, list[Address]] | None = None

    @property
    def has_something_to_judge(self) -> bool:
        """A device, a host's name or a command that failed is enough for a verdict."""
        has_failed = any(gap.trouble is Trouble.FAILED for gap in self.host.gaps)
        return bool(self.named_at or self.host.devices or self.host.error_scan or self.has_no_devices or has_failed)

    def device(self, name: str) -> Device:
        return self.host.devices.setdefault(name, Device())

    def port(self, address: Address) -> StoredPort:
        return self.device(address.device).ports.setdefault(str(address.port), StoredPort())

    def ports(self) -> Iterator[tuple[Address, StoredPort]]:
        for name, device in self.host.devices.items():
            yield from ((Address(name, int(number)), port) for number, port in device.ports.items())

    def only_port(self) -> Address:
        """Where output that names no device belongs."""
        known = [address for address, _ in islice(self.ports(), 2)]
        return known[0] if len(known) == 1 else Address(UNNAMED)

    def ports_with_lid(self, lid: int | None) -> list[Address]:
        """Ask only after the readers that give LIDs."""
        if self._by_lid is None:
            self._by_lid = {}
            for address, port in self.ports():
                self._by_lid.setdefault(port.lid, []).append(address)
        return [] if lid is None else self._by_lid.get(lid, [])

    def carrier_of(self, interface: str) -> Address | None:
        carriers = (at for at, port in self.ports() if interface == port.netdev or interface in (port.interfaces or ()))
        return next(carriers, None)

    def interface(self, name: str, address: Address | None = None) -> Interface:
        """One whose port is not known stands as a device of its own."""
        port = self.port(self.carrier_of(name) or address or Address(name))
        port.interfaces = port.interfaces or {}
        return port.interfaces.setdefault(name, Interface())

    def doubt(self, line: Line, why: str, trouble: Trouble = Trouble.UNCLEAR) -> None:
        self.host.gaps.append(Gap(line.file, line.number, why, trouble))

    def puzzle(self, line: Line) -> None:
        self.doubt(line, f"{line.quoted} could hold a fault, and was not understood")

    def count(self, folders: Folders, folder: str, name: str, text: str, line: Line) -> None:
        """Of two readings of one counter the larger is kept, so that neither can hide a fault."""
        found = folders.setdefault(folder, StoredFolder({}, {}))
        value = values.count(text)
        if value is None and text.upper().startswith("N/A"):
            found.errors[name] = "unsupported"
        elif value is None:
            self.doubt(line, f"{name} has the value '{text:.40}', which is not a count")
        else:
            earlier = found.values.get(name, value)
            if earlier != value and is_error_counter(name):
                why = f"{name} appears twice, as {earlier:,} and {value:,}"
                self.doubt(line, why, Trouble.AT_ODDS)
            found.values[name] = max(earlier, value)
            found.errors.pop(name, None)
            if value:
                self.counts.add((plain_name(name), value))

    def count_on_port(self, address: Address, folder: str, name: str, text: str, line: Line) -> None:
        self.count(self.port(address).counters, folder, name, text, line)
        if folder == "counters" or (folder == "counters_ext" and name in ERROR_NAMES.values()):
            self.asked_for_errors.add(address)

    def describe(self, address: Address, field: str, text: str, line: Line) -> None:
        """Set a field of the port or of its device. Of two states, the one that is not active is kept."""
        if field in values.OF_DEVICE:
            _fill(self.device(address.device), field, values.OF_DEVICE[field](text))
            return
        port, value = self.port(address), values.OF_PORT[field](text)
        if value is None and field in ("state", "rate"):
            self.doubt(line, f"'{text:.40}' is no {field} of a port")
        elif field == "state" and port.state not in (None, value):
            self.doubt(line, f"{address} appears twice, as {port.state} and {value}", Trouble.AT_ODDS)
            if is_active(port.state):
                port.state, port.phys_state = str(value), None
        elif field == "rate" and port.rate and isinstance(value, float):
            port.rate = min(port.rate, value)
        elif field == "width" and port.width and isinstance(value, int):
            port.width = min(port.width, value)
        else:
            _fill(port, field, value)
        if field == "rate":
            self.describe(address, "width", text, line)

    def close(self) -> None:
        """Call it when every reader is done."""
        for address in self.asked_for_errors:
            _mark_what_is_missing(self.port(address))
        for _, port in self.ports():
            # Old kernels and listings of a few files do not name the link layer.
            if port.lid and port.link_layer is None:
                port.link_layer = "InfiniBand"
        self.host.gaps = sorted(set(self.host.gaps))


def _fill(owner: Device | StoredPort, field: str, value: object) -> None:
    if getattr(owner, field) is None:
        setattr(owner, field, value)


def _mark_what_is_missing(port: StoredPort) -> None:
    """A part of the standard error counters must not pass for the whole."""
    folders = [port.counters[name] for name in _STANDARD_FOLDERS if name in port.counters]
    seen = {name for folder in folders for name in (*folder.values, *folder.errors)}
    if missing := sorted(set(ERROR_NAMES.values()) - seen):
        port.counters.setdefault("counters", StoredFolder({}, {})).errors.update(dict.fromkeys(missing, "not pasted"))


class Paste:
    def __init__(self) -> None:
        self.records: dict[str, Record] = {}
        #: Sentences that quote counters, each with its host. They are gaps unless some output has those values.
        self.quotations: list[tuple[str, Line, set[tuple[str, int | None]]]] = []
        self._by_short_name: dict[str, str] = {}

    def check_quotations(self) -> None:
        counts = {count for record in self.records.values() for count in record.counts}
        for host, line, quoted in self.quotations:
            if not quoted <= counts:
                self.record(host).puzzle(line)

    def record(self, name: str, tool: str | None = None) -> Record:
        name = self._known_as(name)
        if name not in self.records:
            self.records[name] = Record(Host({}, role="other" if name == FABRIC else None))
        if tool:
            self.records[name].tools[tool] = None
        return self.records[name]

    def _known_as(self, name: str) -> str:
        """A prompt may leave out the domain that a label has."""
        short = name.partition(".")[0]
        known = self._by_short_name.setdefault(short, name)
        return known if short in (known, name) and name != NAMELESS_HOST else name

    def hosts(self) -> dict[str, Host]:
        return {name: _finished(record) for name, record in self.records.items()}


def _finished(record: Record) -> Host:
    record.close()
    host = record.host
    if not host.devices and not host.role:
        host.error = next(filter(_SSH_FAILURE.search, map(str, host.gaps)), None)
        if record.named_at and not host.gaps and not record.has_no_devices:
            why = "the host is named here, and printed nothing that can be read"
            record.doubt(record.named_at, why, Trouble.FAILED)
    host.source = ", ".join(record.tools) or "paste"
    return host
