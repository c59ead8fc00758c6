"""How parallel shells and people's loops say whose output a line is."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rdmacheck.audit.sources.pasted.commands import PROGRAMS, Command
from rdmacheck.audit.sources.pasted.lines import TELLING_CHARACTERS, Line
from rdmacheck.audit.sources.pasted.suspicion import is_failure
from rdmacheck.support import hostlist

_NAMES = r"(?P<names>[A-Za-z0-9][\w.,\[\]-]{0,2000})"
_COUNT = r"(?: \(\d+\))?"
_LABEL = re.compile(rf"{_NAMES}{_COUNT} ?:\s*(?P<rest>.*)")
#: What a parallel shell or ssh says of a host that failed.
_COMPLAINTS = (
    re.compile(rf"(?:pdsh@[\w.-]+|clush|srun: error): {_NAMES}{_COUNT}: "),
    re.compile(rf"ssh: (?:connect to host|Could not resolve hostname) {_NAMES}"),
)
_LONGEST_HEADING = 2100
_RULES_OF_CLUSH_AND_DSHBAK = (15, 16)
_RULE = re.compile(r"-{5,}")
#: Between two rules, as `clush -b` and `dshbak` print it.
_RULED_HEADING = re.compile(rf"{_NAMES}{_COUNT}")
#: Of `ansible` and `pssh`.
_ANNOUNCEMENTS = (
    re.compile(rf"{_NAMES} \| (?:CHANGED|SUCCESS|FAILED|UNREACHABLE)\b"),
    re.compile(rf"\[\d+\] [\d:]{{8}} \[(?:SUCCESS|FAILURE)\] {_NAMES}"),
)
#: As a loop echoes it. It needs a digit, or any title would be a host.
_ECHOED_HEADING = re.compile(
    r"(?:(?P<decoration>[=#*-]{2,40}) *)?(?P<word>(?:host|node):? +)?(?P<names>[a-z][\w.-]{0,99})(?: *[=#*-]{2,40}|:)?",
    re.IGNORECASE,
)
_DEVICE = re.compile(
    r"(?:mlx[45]_(?:bond_|ib)?|bnxt_re(?:_bond)?|irdma|hfi1_|qib|efa_?|rxe|erdma_?|ionic_|ib|eth|bond)(?!0\d)\d+"
    r"|(?:en[ops]|ib[ops]|roce[ops]|rdmap)\d\w*"
)
#: Among proven labels, and unlike the dotted names of infiniband-diags.
_HOST_LIKE = re.compile(r"[A-Za-z][A-Za-z.-]{0,60}\d[A-Za-z\d.-]{0,99}: ")
_SAVED_AS = re.compile(r"\.(?:txt|log|out)$")


class Heading(NamedTuple):
    names: list[str]
    #: How many lines it takes.
    length: int = 1


def is_device(name: str) -> bool:
    return bool(_DEVICE.fullmatch(name))


def _expanded(names: str) -> list[str]:
    """Empty for what is no list of hosts. `srun -l` numbers its tasks, and grep names its files."""
    try:
        return [f"task{name}" if name.isdecimal() else _SAVED_AS.sub("", name) for name in hostlist.expand(names)]
    except ValueError:
        return []


def heading_at(lines: Sequence[Line], index: int, command: Command) -> Heading | None:
    """The hosts or the device that the lines from here on are about."""
    text = lines[index].text[:_LONGEST_HEADING]
    heading = (
        _ruled([line.text for line in lines[index : index + 3]], command) or _announced(text) or _echoed(text, command)
    )
    return heading if heading and heading.names else None


def _ruled(texts: list[str], command: Command) -> Heading | None:
    if len(texts) < 3 or not (_RULE.fullmatch(texts[0]) and _RULE.fullmatch(texts[2])):
        return None
    found = _RULED_HEADING.fullmatch(texts[1])
    if found is None or found["names"] in PROGRAMS:
        return None
    # People put titles between rules too.
    is_hosts = command.is_parallel or _has_digit(texts[1]) or len(texts[0]) in _RULES_OF_CLUSH_AND_DSHBAK
    return Heading(_expanded(found["names"]), 3) if is_hosts else None


def _announced(text: str) -> Heading | None:
    """The line may tell of a failure as well, so it stays among the output."""
    found = next(filter(None, (pattern.match(text) for pattern in _ANNOUNCEMENTS)), None)
    return Heading(_expanded(found["names"]), 0) if found else None


def _echoed(text: str, command: Command) -> Heading | None:
    found = _ECHOED_HEADING.fullmatch(text)
    if found is None:
        return None
    name = found["names"].rstrip("-")
    is_marked = found["decoration"] or found["word"] or (command.runs("ssh") and command.runs("for"))
    is_host = is_marked and "_" not in name and _has_digit(name)
    return Heading([name]) if is_host or is_device(name) else None


def _has_digit(name: str) -> bool:
    return any(map(str.isdecimal, name))


def complaint_about(text: str) -> list[str]:
    found = next(filter(None, (pattern.match(text) for pattern in _COMPLAINTS)), None)
    return _expanded(found["names"]) if found else []


class Labels:
    """The `host: ` before lines of one command's output. `State: Active` has that shape too, so a label needs proof."""

    def __init__(self, lines: Sequence[Line], command: Command, is_output: Callable[[str], bool]) -> None:
        self._is_output = is_output
        found = filter(None, (_LABEL.match(line.text) for line in lines))
        labels = [label for label in found if self._may_be_label(label)]
        proven = {*command.targets, *(name for line in lines for name in complaint_about(line.text))}
        for label in labels:
            if label["names"] not in proven and is_output(label["rest"]):
                proven.add(label["names"])
        # A failed program's name has no digit, so only where hosts are named like that is such a label a host.
        are_plain_words = not all(map(_has_digit, proven)) or (command.is_parallel and not proven)
        failed = (label["names"] for label in labels if is_failure(label["rest"]))
        proven.update(name for name in failed if are_plain_words or _has_digit(name))
        likely = (label["names"] for label in labels if _HOST_LIKE.match(label.string))
        self._names = proven.union(likely) if proven else proven

    def _may_be_label(self, label: re.Match[str]) -> bool:
        name = label["names"].lower()
        is_program = name in PROGRAMS or name in ("ibwarn", "ibpanic", "error", "warning", "libibverbs")
        return not is_program and not self._is_output(label.string[:TELLING_CHARACTERS])

    def split(self, text: str) -> tuple[list[str], str]:
        """The hosts or the device that the line's label names, if it has one, and the rest of it."""
        label = _LABEL.match(text)
        if label and label["names"] in self._names and (names := _expanded(label["names"])):
            return names, label["rest"]
        return [], text
