"""What a file of sysfs is about, told from its path."""

import posixpath
import re

from msgspec.structs import replace

from rdmacheck.audit.sources.pasted import values
from rdmacheck.audit.sources.pasted.blocks import Block
from rdmacheck.audit.sources.pasted.labels import is_device
from rdmacheck.audit.sources.pasted.lines import Line
from rdmacheck.audit.sources.pasted.names import spelt_in
from rdmacheck.audit.sources.pasted.record import UNNAMED, Address
from rdmacheck.evidence.snapshot import Pcie, PcieLink, StoredFolder

_FIELDS = {
    **{name: name for name in ("state", "phys_state", "rate", "lid", "link_layer")},
    **{name: name for name in ("board_id", "hca_type", "node_guid", "sys_image_guid")},
    "fw_ver": "firmware",
}
_PCIE_FILE = re.compile(r"(?:current|max)_link_(?:width|speed)|aer_dev_(?:correctable|nonfatal|fatal)")
_COUNTER_FOLDERS = ("counters", "counters_ext", "hw_counters")
_DEVICE = re.compile(r"infiniband/(?P<device>[^/]+)|(?P<above_ports>[^/]+)/ports/\d")
_PORT = re.compile(r"(?:^|/)(?:ports/)?(\d{1,3})/(?:(?:hw_)?counters(?:_ext)?/)?[^/]+$")
_INTERFACE = re.compile(r"\bnet/(?P<name>[^/]+)/")
_PCI_ADDRESS = re.compile(r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d")


def is_wanted(name: str) -> bool:
    """Whether a file of this name, other than a counter's, tells of a port."""
    return name in _FIELDS or bool(_PCIE_FILE.fullmatch(name))


class FileStore:
    def __init__(self, block: Block) -> None:
        self._block = block
        #: By device, the PCIe widths and speeds so far. A link needs one of each.
        self._pcie: dict[str, dict[str, float]] = {}
        #: Signs of a PCIe fault that cannot be judged without more lines: a total, or a link's other files.
        self._unfinished: dict[tuple[str, str], Line] = {}
        #: Where a path names no device. It is settled once, as the files themselves add ports.
        self._default: Address | None = None

    def add(self, path: str, text: str, line: Line) -> None:
        name = posixpath.basename(path)
        if interface := _INTERFACE.search(path):
            self._of_interface(interface["name"], name, text, line)
        elif _PCIE_FILE.fullmatch(name):
            self._of_pcie(self._address(path).device, name, text, line)
        elif name == "lifespan":
            return
        elif folder := _counter_folder(path):
            self._block.record.count_on_port(self._address(path), folder, spelt_in(name, folder) or name, text, line)
        elif name in _FIELDS:
            self._block.record.describe(self._address(path), _FIELDS[name], text, line)
        elif "gid_attrs/ndevs/" in path:
            self._block.record.describe(self._address(path), "netdev", text, line)
        else:
            self._block.skip(line._replace(text=f"{path}: {text}"))

    def add_unreadable(self, path: str, reason: str) -> None:
        """Only a counter matters: unused GIDs, and the rate with no cable, fail on every host."""
        if folder := _counter_folder(path):
            counters = self._block.record.port(self._address(path)).counters
            counters.setdefault(folder, StoredFolder({}, {})).errors[posixpath.basename(path)] = reason

    def close(self) -> None:
        for line in self._unfinished.values():
            self._block.puzzle(line)

    def _address(self, path: str) -> Address:
        found, port = _DEVICE.search(path), _PORT.search(path)
        named = [found["device"] or found["above_ports"]] if found else [*filter(is_device, path.split("/"))]
        literal = [name for name in (*named, *_PCI_ADDRESS.findall(path)[-1:]) if set(name).isdisjoint("$*")]
        device = literal[0] if literal else self._block.section.subject
        if device is None:
            self._default = self._default or self._block.record.only_port()
            device = self._default.device
        return Address(device or UNNAMED, int(port[1]) if port else 1)

    def _of_interface(self, interface: str, name: str, text: str, line: Line) -> None:
        record = self._block.record
        if spelt_in(name, "interface"):
            record.count(record.interface(interface).counters, "interface", name, text, line)
        else:
            self._block.skip(line._replace(text=f"{interface} {name}: {text}"))

    def _of_pcie(self, name: str, file: str, text: str, line: Line) -> None:
        device = self._block.record.device(name)
        pcie = device.pcie = device.pcie or Pcie()
        if file.startswith("aer_"):
            kind, _, count = text.partition(" ")
            if kind.startswith("TOTAL_"):
                self._block.record.count(pcie.counters, "pcie", file, count.strip(), line)
                self._unfinished.pop((name, file), None)
            elif values.count(count.strip()):
                self._unfinished[name, file] = line
            return
        seen = self._pcie.setdefault(name, {})
        seen[file] = values.rate(text) or 0
        device.pcie = replace(pcie, link=_link(seen, "current") or pcie.link, card_limit=_link(seen, "max"))
        if _is_below_limit(seen) and not (device.pcie.link and device.pcie.card_limit):
            self._unfinished[name, "link"] = line
        else:
            self._unfinished.pop((name, "link"), None)


def _is_below_limit(seen: dict[str, float]) -> bool:
    return any(0 < seen.get(f"current_link_{of}", 0) < seen.get(f"max_link_{of}", 0) for of in ("width", "speed"))


def _link(seen: dict[str, float], which: str) -> PcieLink | None:
    width, speed = seen.get(f"{which}_link_width"), seen.get(f"{which}_link_speed")
    return PcieLink(int(width), speed) if width and speed else None


def _counter_folder(path: str) -> str | None:
    folder, name = posixpath.split(path)
    if posixpath.basename(folder) in _COUNTER_FOLDERS:
        return posixpath.basename(folder)
    return next((each for each in ("counters", "hw_counters") if spelt_in(name, each)), None)
