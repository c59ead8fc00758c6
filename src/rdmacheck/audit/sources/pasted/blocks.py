"""Split a section by the tool that printed it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from rdmacheck.audit.sources.pasted.commands import Command
from rdmacheck.audit.sources.pasted.lines import TELLING_CHARACTERS, Line
from rdmacheck.audit.sources.pasted.record import Paste, Record
from rdmacheck.audit.sources.pasted.sections import Section
from rdmacheck.audit.sources.pasted.suspicion import (
    could_hold_fault,
    counts_quoted_in,
    heads_table_of_errors,
    is_failure,
    is_row_with_count,
)
from rdmacheck.evidence.snapshot import Trouble


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    read: Callable[["Block"], None]
    #: Whether a line can only be this tool's.
    prints: Callable[[str], object]
    #: Found in the commands that run it.
    command: re.Pattern[str] | None = None
    #: Lines that are its own once its output has begun, though another tool prints their like.
    keeps: re.Pattern[str] | None = None


@dataclass
class Block:
    """One tool's output on one host, with any remarks in and after it."""

    tool: Tool
    host: str
    section: Section
    paste: Paste
    lines: list[Line]
    _last_skipped: str = field(default="", init=False)
    _is_in_table: bool = field(default=False, init=False)

    @property
    def command(self) -> Command:
        return self.section.command

    @property
    def record(self) -> Record:
        return self.record_of(self.host)

    def record_of(self, host: str) -> Record:
        return self.paste.record(host, self.tool.name)

    def skip(self, line: Line, host: str | None = None) -> None:
        """Pass over a line that was not understood, unless it tells of a failure or could hold a fault."""
        if is_failure(line.text):
            self.paste.record(host or self.host).doubt(line, f"a command failed: {line.quoted}", Trouble.FAILED)
        elif quoted := counts_quoted_in(line.text):
            self.paste.quotations.append((host or self.host, line, quoted))
        elif self._could_hold_fault(line.text):
            self.puzzle(line, host)
        self._last_skipped = line.text[:TELLING_CHARACTERS]
        self._is_in_table = self._is_in_table or heads_table_of_errors(self._last_skipped)

    def _could_hold_fault(self, text: str) -> bool:
        is_row_of_errors = self._is_in_table and is_row_with_count(text)
        return is_row_of_errors or could_hold_fault(text, f"{self.command.text} {self._last_skipped}")

    def puzzle(self, line: Line, host: str | None = None) -> None:
        self.paste.record(host or self.host).puzzle(line)


def split_by_tool(section: Section, tools: Sequence[Tool], unknown: Tool, paste: Paste) -> Iterator[Block]:
    runs = list(_runs(section, tools, unknown))
    named_at = section.label or _unanswered(section, runs[0][0] is not unknown, tools)
    for host in section.hosts:
        if named_at:
            record = paste.record(host)
            record.named_at = record.named_at or named_at
        yield from (Block(tool, host, section, paste, lines) for tool, lines in runs)


def _unanswered(section: Section, has_run_tool: bool, tools: Sequence[Tool]) -> Line | None:
    """The first line, where a prompt's host printed only something else, such as an error in another language."""
    if not has_run_tool or not section.command.host or section.command.runs("ls"):
        return None
    texts = (line.text[:TELLING_CHARACTERS] for line in section.lines)
    is_understood = any(is_failure(text) or any(tool.prints(text) for tool in tools) for text in texts)
    return None if is_understood else next(iter(section.lines), None)


def _runs(section: Section, tools: Sequence[Tool], unknown: Tool) -> Iterator[tuple[Tool, list[Line]]]:
    """A run lasts until a line that is another tool's. What comes before any tool's line goes with the first."""
    typed = f"{section.command.folder} {section.command.text}"
    current = next((tool for tool in tools if tool.command and tool.command.search(typed)), None)
    lines: list[Line] = []
    for line in section.lines:
        text = line.text[:TELLING_CHARACTERS]
        if current is None or not _is_own(current, text):
            printer = next((tool for tool in tools if tool.prints(text)), None)
            if printer and current:
                yield current, lines
                lines = []
            current = printer or current
        lines.append(line)
    yield current or unknown, lines


def _is_own(tool: Tool, text: str) -> bool:
    return bool(tool.prints(text) or (tool.keeps and tool.keeps.match(text)))
