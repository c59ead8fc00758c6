"""How parallel shells and people's loops say whose output a line is."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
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
    r"(?:(?P<decoration>[=#*-]{2,40}) *)?(?P<word>(?:host|node):? +)?"
    r"(?P<names>[a-z][\w.-]{0,99}|\d{1,3}(?:\.\d{1,3}){3})(?: *[=#*-]{2,40}|:)?",
    re.IGNORECASE,
)
#: As people type it. It may be any word with a number, so it needs others of its kind.
_TYPED_HEADING = re.compile(
    r"(?:[=#*-]{1,40}>? *|\[|(?:output )?(?:on|from|of) )?"
    r"(?P<name>[a-z][a-z\d.-]{1,60}(?:\d|-[a-z])(?:\.[a-z.]{1,60})?)(?:\]|:| <==| [=#*-]{2,40})?",
    re.IGNORECASE,
)
_NUMBERED_TITLE = re.compile(
    r"(?:test|run|try|step|sample|attempt|output|update|case|port|card|hca|nic|lid|connectx|cx)[-_]?\d+", re.I
)
#: They start a line with a colon after them, and are no hosts.
_NO_LABELS = PROGRAMS | {"ibwarn", "ibpanic", "error", "warning", "libibverbs", "note", "edit", "update", "ps", "fyi"}
_DEVICE = re.compile(
    r"(?:mlx[45]_(?:bond_|ib)?|bnxt_re(?:_bond)?|irdma|hfi1_|qib|efa_?|rxe|erdma_?|ionic_|ib|eth|bond)(?!0\d)\d+"
    r"|(?:en[ops]|ib[ops]|roce[ops]|rdmap)\d\w*"
)
#: Among proven labels, and unlike the dotted names of infiniband-diags.
_HOST_LIKE = re.compile(r"[A-Za-z][A-Za-z.-]{0,60}\d[A-Za-z\d.-]{0,99}: ")
_PLAIN_WORD = re.compile(r"[a-z]+")
_SHELL_SPEAKS = re.compile(r"(?:ssh|sudo|-?(?:ba|z)?sh): ")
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
    is_loop = command.runs("ssh") and command.runs("for")
    is_marked = found["decoration"] or found["word"] or is_loop
    is_numbered = _has_digit(name) and "_" not in name and not _NUMBERED_TITLE.fullmatch(name)
    is_host = (is_marked and is_numbered) or (is_loop and name in command.loop_values)
    return Heading([name]) if is_host or is_device(name) else None


def typed_headings(lines: Sequence[Line], is_output: Callable[[str], bool]) -> dict[int, Heading]:
    """By line number, names such as `gpu01:` and `gpu02:` that differ only in their digits and stand over output."""
    by_shape: dict[str, dict[int, str]] = defaultdict(dict)
    for line, following in pairwise(lines):
        found = _TYPED_HEADING.fullmatch(line.text)
        if found is None or _NUMBERED_TITLE.fullmatch(found["name"]) or is_output(line.text):
            continue
        if is_output(following.text) or is_failure(following.text):
            by_shape[_shape(found["name"])][line.number] = _SAVED_AS.sub("", found["name"])
    families = (names for names in by_shape.values() if len(set(names.values())) > 1)
    return {number: Heading([name]) for names in families for number, name in names.items()}


def _shape(name: str) -> str:
    """The same for the hosts of one series: `gpu01` and `gpu2`, or `dgx-a` and `dgx-b`."""
    return re.sub(r"\d+|(?<=-)[A-Za-z]$", "#", name)


def _has_digit(name: str) -> bool:
    return any(map(str.isdecimal, name))


def complaint_about(text: str) -> list[str]:
    found = next(filter(None, (pattern.match(text) for pattern in _COMPLAINTS)), None)
    return _expanded(found["names"]) if found else []


def _like_proven(labels: Sequence[re.Match[str]], proven: Collection[str]) -> set[str]:
    """A host may print only what nobody knows, and then its name is all that tells it from a remark."""
    if not proven:
        return set()
    shapes, are_words = set(map(_shape, proven)), any(map(_PLAIN_WORD.fullmatch, proven))
    return {
        label["names"]
        for label in labels
        if _HOST_LIKE.match(label.string)
        or _shape(label["names"]) in shapes
        or (are_words and label["rest"] and _PLAIN_WORD.fullmatch(label["names"]))
    }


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
        for label in labels:
            is_named_as_host = are_plain_words or _has_digit(label["names"]) or _SHELL_SPEAKS.match(label["rest"])
            if is_named_as_host and is_failure(label["rest"]):
                proven.add(label["names"])
        self._names = proven | _like_proven(labels, proven)

    def _may_be_label(self, label: re.Match[str]) -> bool:
        return label["names"].lower() not in _NO_LABELS and not self._is_output(label.string[:TELLING_CHARACTERS])

    def split(self, text: str) -> tuple[list[str], str]:
        """The hosts or the device that the line's label names, if it has one, and the rest of it."""
        label = _LABEL.match(text)
        if label and label["names"] in self._names and (names := _expanded(label["names"])):
            return names, label["rest"]
        return [], text
