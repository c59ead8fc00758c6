"""Add the commands that a sosreport saved to what its copy of sysfs shows, which is often nothing of RDMA."""

import re
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from rdmacheck.audit.card import cards_of
from rdmacheck.audit.sources.pasted import MAX_PASTED_CHARACTERS, read_sections
from rdmacheck.audit.sources.pasted.commands import Command
from rdmacheck.audit.sources.pasted.lines import Line, lines_of
from rdmacheck.audit.sources.pasted.record import Paste, Record
from rdmacheck.audit.sources.pasted.sections import Section
from rdmacheck.audit.sources.pasted.tools.ethtool import OF_RDMA_CARD
from rdmacheck.errors import InputError
from rdmacheck.evidence.snapshot import NAMELESS_HOST, Host, Trouble
from rdmacheck.support.files import read_text

_COMMANDS = "sos_commands"
#: A file is named for its command, with `_` for each space and `.` for each slash. Those that list the whole
#: fabric are left out, since they are not about this host.
_SAVED = re.compile(
    r"(?P<program>ibstat|ibstatus|ibv_devinfo|ibdev2netdev|perfquery|mlxlink|mstlink"
    r"|rdma(?=(?:_-\w)*_(?:link|stat))|ethtool(?=_-S_))(?P<arguments>_.*)?"
)
_SPACE = re.compile(r"_(?=-)|(?<=-[A-Za-z])_")
_HOSTNAME_FILES = (f"{_COMMANDS}/host/hostname", f"{_COMMANDS}/general/hostname", "hostname")


def add_saved_commands(host: Host, folder: Path, include: Sequence[str], exclude: Sequence[str]) -> None:
    """Where sysfs was copied, it says which devices there are, and a command that failed or differs is no finding."""
    host.hostname = host.hostname or _hostname(folder)
    copied = {name: device.error for name, device in host.devices.items()}
    paste = Paste()
    record = paste.record(NAMELESS_HOST)
    record.host = host
    read_sections(_sections(folder, record), paste)
    if copied:
        host.gaps = [gap for gap in host.gaps if gap.trouble is Trouble.UNCLEAR]
        host.devices = {name: device for name, device in host.devices.items() if name in copied or device.ports}
        for name, error in copied.items():
            host.devices[name].error = error
    elif host.devices:
        host.source = ", ".join(record.tools)
    record.close()
    _leave_out(host, copied, include, exclude)


def _hostname(folder: Path) -> str | None:
    files = (folder / name for name in _HOSTNAME_FILES)
    return next((read_text(file).strip() or None for file in files if file.is_file()), None)


def _sections(folder: Path, record: Record) -> Iterator[Section]:
    for path in sorted(folder.glob(f"{_COMMANDS}/*/*")):
        saved = _SAVED.fullmatch(path.name)
        if saved is None or not path.is_file():
            continue
        command = Command(saved["program"] + _SPACE.sub(" ", saved["arguments"] or ""))
        name = str(path.relative_to(folder))
        try:
            text = read_text(path, MAX_PASTED_CHARACTERS)
        except InputError as error:
            record.doubt(Line(1, "", name), str(error).removeprefix(f"{path}: "))
            continue
        if saved["program"] != "ethtool" or _is_under_rdma(command.words[-1], text, folder, record):
            yield Section((NAMELESS_HOST,), command, label=Line(1, "", name), lines=lines_of(text, name))


def _is_under_rdma(interface: str, statistics: str, folder: Path, record: Record) -> bool:
    """A sosreport has the statistics of every interface, and a management port's errors are not RDMA's."""
    # As a bond or a VLAN answers.
    if statistics.startswith("no stats available"):
        return False
    if record.carrier_of(interface) or OF_RDMA_CARD.search(statistics):
        return True
    links = folder.glob(f"{_COMMANDS}/*/*")
    maps = (path for path in links if re.match(r"ibdev2netdev|rdma_link", path.name) and path.is_file())
    return any(interface in read_text(path).split() for path in maps)


def _leave_out(host: Host, copied: Container[str], include: Sequence[str], exclude: Sequence[str]) -> None:
    for card in cards_of(NAMELESS_HOST, host):
        is_chosen = card.is_selected(include) and not (exclude and card.is_selected(exclude))
        if card.name in host.excluded or (card.name not in copied and not is_chosen):
            del host.devices[card.name]
            host.excluded = sorted({*host.excluded, card.name})
