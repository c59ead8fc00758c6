"""Files of sysfs as `grep`, `head`, `more`, `cat` or a loop shows them."""

import posixpath
import re

from rdmacheck.audit.sources.pasted.blocks import Block, Tool
from rdmacheck.audit.sources.pasted.commands import literal
from rdmacheck.audit.sources.pasted.lines import Line
from rdmacheck.audit.sources.pasted.names import spelt_in
from rdmacheck.audit.sources.pasted.tools.sysfs_files import FileStore, is_wanted

#: The only colons in a path are those of a PCI address.
_PATH = r"(?P<path>(?:[0-9a-f]{4}:[0-9a-f]{2}(?::[0-9a-f]{2}\.\d|(?=/))|[\w./,@+-]){1,400}+)"
_BANNER = re.compile(r"==> (?P<path>.{1,400}) <==$")
_PAIR = re.compile(rf"{_PATH}(?:\s*(?:[-=]>|[:=])\s*|\s+)(?P<value>.*)")
#: As irdma and hfi1 have them.
_NAME_WITH_SPACES = re.compile(r"(?P<path>(?:\S{0,400}/)?hw_counters/\w+(?: \w+){1,5}): ?(?P<value>\d.*)")
_ONLY_PATH = re.compile(rf"{_PATH}:?$")
_UNREADABLE = re.compile(rf"(?:cat|grep|head|tail): (?:error reading )?'?{_PATH}'?: (?P<reason>.{{1,99}})")
_OF_SYSFS = re.compile(r"(?:^|/)(?:(?:hw_)?counters(?:_ext)?|ports/\d+)/\w|/sys/(?:class|devices|bus)/")
_COMMAND = re.compile(r"/sys/|\b(?:hw_)?counters(?:_ext)?(?:/| |$)(?<!-counters )(?<!-counters)")


def _is_counter(name: str) -> bool:
    return bool(spelt_in(name, "counters", "hw_counters"))


def _prints(text: str) -> bool:
    found = _BANNER.match(text) or _PAIR.match(text) or _ONLY_PATH.match(text)
    if found is None:
        return False
    path = found["path"]
    # Without a folder or a colon, a name and a count may as well be a row of `rdma statistic`.
    is_named_count = _is_counter(path.removeprefix("./")) and bool(re.match(r"[\w./]+ *[:=]\s*(?:\d|N/A)|==> ", text))
    return bool(_OF_SYSFS.search(path)) or is_named_count


class _Reader:
    def __init__(self, block: Block) -> None:
        self._block, self._store = block, FileStore(block)
        shown = [word for word in block.command.arguments("cat") if not word.startswith("-")]
        #: The files whose contents come next, and the line that named them.
        self._awaited = shown if all(map(literal, shown)) else []
        self._named_by: Line | None = None
        self._folder = _folder_of(block)

    def read(self) -> None:
        for line in self._block.lines:
            if not re.fullmatch(r":{5,}|-{2,}", line.text):
                self._read_line(line)
        self._await(None, None)
        self._store.close()

    def _read_line(self, line: Line) -> None:
        named = _BANNER.match(line.text) or _ONLY_PATH.match(line.text)
        pair = _NAME_WITH_SPACES.match(line.text) or _PAIR.match(line.text)
        if failed := _UNREADABLE.match(line.text):
            self._unreadable(failed, line)
        elif named and (named.re is _BANNER or self._is_file(named["path"])):
            self._await(named["path"], line)
        elif pair and self._is_file(pair["path"]) and not self._is_aer(pair["path"]):
            self._await(None, None)
            self._store.add(self._resolve(pair["path"]), pair["value"], line)
        elif self._awaited:
            self._store.add(self._resolve(self._awaited[0]), line.text, line)
            # A file of AER has a line for each kind of error, and its total last.
            if "aer_dev_" not in self._awaited[0] or line.text.startswith("TOTAL_"):
                self._awaited, self._named_by = self._awaited[1:], None
        else:
            self._block.skip(line)

    def _is_aer(self, word: str) -> bool:
        return bool(self._awaited) and "aer_dev_" in self._awaited[0] and "/" not in word

    def _is_file(self, path: str) -> bool:
        if "/" in path and not path.startswith("N/A"):
            return True
        is_in_known_folder = "_" in path and ("counters" in self._folder or "/net/" in self._folder)
        return _is_counter(path) or is_wanted(path) or is_in_known_folder

    def _await(self, path: str | None, line: Line | None) -> None:
        if self._named_by and self._awaited and _is_counter(posixpath.basename(self._awaited[0])):
            self._block.record.doubt(self._named_by, f"{self._awaited[0]} has no value")
        self._awaited, self._named_by = [path] if path else [], line

    def _unreadable(self, failed: re.Match[str], line: Line) -> None:
        path, reason = failed["path"], failed["reason"]
        self._awaited = [each for each in self._awaited if each != path]
        if reason.startswith("No such"):
            self._block.skip(line)
        elif not reason.startswith("Is a directory"):
            self._store.add_unreadable(self._resolve(path), reason)

    def _resolve(self, path: str) -> str:
        folder = self._block.command.next_folder if "/" in path.removeprefix("./") else self._folder
        return posixpath.normpath(posixpath.join(folder, path))


def _folder_of(block: Block) -> str:
    """Where files that are shown by their bare names are: a loop may print only those."""
    here = block.command.next_folder
    patterns = [word for word in block.command.words if word.endswith("/*")]
    return posixpath.join(here, posixpath.dirname(patterns[0])) if len(patterns) == 1 else here


TOOL = Tool("sysfs files", lambda block: _Reader(block).read(), _prints, _COMMAND, keeps=re.compile(r"[a-z_]+:\S|\d"))
