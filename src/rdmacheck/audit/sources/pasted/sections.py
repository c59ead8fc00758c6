"""Split a paste by command and by host."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from rdmacheck.audit.sources.pasted.commands import Command, command_in
from rdmacheck.audit.sources.pasted.labels import Labels, complaint_about, heading_at, is_device, typed_headings
from rdmacheck.audit.sources.pasted.lines import TELLING_CHARACTERS, Line
from rdmacheck.audit.sources.pasted.suspicion import is_failure, is_prose
from rdmacheck.errors import InputError
from rdmacheck.evidence.snapshot import NAMELESS_HOST

MAX_PASTED_LINES = 500_000

_SHORTEST_WRAPPED_LINE = 40
#: They print nothing on a host that has lost its devices.
_DEVICE_LISTS = ("ibstat", "ibstatus", "ibv_devinfo")


class Budget:
    """A line that many hosts share is read once for each, so a small paste can be too large."""

    def __init__(self, source: str) -> None:
        self._source, self._left = source, MAX_PASTED_LINES

    def spend(self, lines: int) -> None:
        self._left -= lines
        if self._left < 0:
            raise InputError(f"{self._source}: above the limit of {MAX_PASTED_LINES:,} lines, over all its hosts")


@dataclass
class Section:
    """What one command printed on each of these hosts."""

    hosts: tuple[str, ...]
    command: Command
    #: The device or interface that a heading or a label names.
    subject: str | None = None
    #: The line that names the hosts, where their name is more than a prompt's.
    label: Line | None = None
    lines: list[Line] = field(default_factory=list)


def split_by_host(lines: list[Line], is_output: Callable[[str], bool], budget: Budget) -> list[Section]:
    sections = []
    for command, output in _by_command(lines, is_output):
        sections += _Output(command, output, is_output, budget).sections()
    return sections


def _by_command(lines: list[Line], is_output: Callable[[str], bool]) -> Iterator[tuple[Command, list[Line]]]:
    command = Command()
    output: list[Line] = []
    for line in lines:
        start = line.text[:TELLING_CHARACTERS]
        typed = command_in(start, command)
        if typed is None or is_output(line.text):
            output.append(line)
            continue
        yield command, output
        command, output = replace(typed, line=line.number), []
        # Output may have been pasted straight after a prompt.
        if is_output(typed.text):
            command = replace(command, text="")
            output.append(line._replace(text=line.text[len(start) - len(typed.text) :]))
    yield command, output


class _Output:
    """One command's lines, which may be of many hosts, one after another or interleaved."""

    def __init__(self, command: Command, lines: list[Line], is_output: Callable[[str], bool], budget: Budget) -> None:
        self._command, self._lines, self._is_output = command, lines, is_output
        self._budget = budget
        budget.spend(len(command.targets))
        self._labels = Labels(lines, command, is_output)
        self._sections: dict[tuple[tuple[str, ...], str | None], Section] = {}
        #: What the last headings named.
        self._hosts: tuple[str, ...] = ()
        self._subject: str | None = None

    def sections(self) -> list[Section]:
        index, previous = 0, None
        typed = typed_headings(self._lines, self._is_output)
        while index < len(self._lines):
            heading = heading_at(self._lines, index, self._command) or typed.get(self._lines[index].number)
            if heading:
                self._hosts, self._subject = self._about(heading.names)
                previous = None
                self._section(self._hosts, self._subject, self._lines[index])
            if heading and heading.length:
                index += heading.length
            else:
                previous = self._add(index, previous)
                index += 1
        return [*self._sections.values(), *self._silent()]

    def _about(self, names: list[str]) -> tuple[tuple[str, ...], str | None]:
        is_host = not is_device(names[0]) or names[0] in self._command.targets
        return (tuple(names), None) if is_host else (self._hosts, names[0])

    def _add(self, index: int, previous: Section | None) -> Section:
        line = self._lines[index]
        names, text = self._labels.split(line.text)
        if names:
            section = self._section(*self._about(names), line)
        elif failed := complaint_about(text):
            section = self._section(tuple(failed), None, line)
        elif previous and self._is_wrapped(index):
            section = previous
        else:
            section = self._section(self._hosts, self._subject, line)
        if text:
            section.lines.append(line._replace(text=text))
        return section

    def _is_wrapped(self, index: int) -> bool:
        """The rest of a long line has no label."""
        before, line = self._lines[index - 1], self._lines[index]
        if before.number + 1 != line.number or len(before.text) < _SHORTEST_WRAPPED_LINE:
            return False
        stands_alone = is_failure(line.text) or is_prose(line.text) or self._is_output(line.text)
        return not (stands_alone or complaint_about(before.text))

    def _section(self, hosts: tuple[str, ...], subject: str | None, line: Line) -> Section:
        self._budget.spend(max(len(hosts) - 1, 0))
        if (hosts, subject) not in self._sections:
            # With -N, or for one host, a parallel shell may print no label.
            only_target = self._command.targets[0] if len(self._command.targets) == 1 else None
            named = hosts or (only_target or self._command.host or NAMELESS_HOST,)
            self._sections[hosts, subject] = Section(named, self._command, subject, line if hosts else None)
        return self._sections[hosts, subject]

    def _silent(self) -> list[Section]:
        """The hosts that were asked and printed nothing."""
        command = self._command
        heard = {host.partition(".")[0] for each in self._sections.values() if each.label for host in each.hosts}
        silent = [host for host in command.targets if heard and host.partition(".")[0] not in heard]
        if command.host and not self._lines and command.runs(*_DEVICE_LISTS) and not command.is_redirected:
            silent = [command.host]
        return [Section(tuple(silent), command, label=Line(command.line, command.text))] if silent else []
