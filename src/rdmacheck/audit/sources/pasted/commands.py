"""Prompts, and what the commands typed at them say about the output that follows."""

import posixpath
import re
from dataclasses import dataclass
from functools import cached_property

from rdmacheck.support import hostlist

#: Their names tell a command from a remark, and a program's complaint from a host's label.
PROGRAMS = frozenset(
    """
    ibstat ibstatus ibv_devinfo ibv_devices ibdev2netdev iblinkinfo ibqueryerrors perfquery smpquery sminfo rdma ethtool
    mlxlink mstlink cat grep egrep head tail more cd ls curl sudo ssh pdsh clush srun ansible bash sh zsh dmesg lspci ip
    """.split()  # noqa: SIM905
)
_PARALLEL_SHELLS = ("pdsh", "clush", "srun", "ansible", "pssh", "parallel-ssh", "xdsh")
_SSH_OPTIONS_WITH_VALUES = "bcDEeFIiJLlmOoPpQRSWw"

_HOST = r"(?P<host>[A-Za-z0-9][\w.-]{0,99})"
_FOLDER = r"(?P<folder>[^\s$#%\]]{0,200})"
_PROMPTS = [
    re.compile(rf"(?:\([\w.-]{{1,40}}\) )?{pattern} *(?P<command>.*)")
    for pattern in (
        rf"\[[\w.-]{{1,40}}@{_HOST}[ :]?{_FOLDER}\] ?[$#%]",
        rf"[\w.-]{{1,40}}@{_HOST}[ :]?{_FOLDER} ?[$#%>]",
        rf"{_HOST}:(?P<folder>[~/][^\s$#]{{0,200}}) ?[$#>]",
        rf"\[(?:[\w.-]{{1,40}}@)?{_HOST}[ :](?P<folder>[~/][^\s\]]{{0,200}})(?: [\d:]{{5,8}})?\] ?[$#%]",
        rf"{_HOST}[ :](?P<folder>[~/][^\s$#%]{{0,200}}) [\w.-]{{0,40}}[$#%](?= |$)",
        r"(?:-?(?:ba|z)?sh-[\d.]{1,9}|[~/][^\s$#]{0,200} ?)[$#](?= |$)",
        r"PS [^>]{1,200}>",
        r"\u279c +\S{1,200}(?: git:\S{1,200})?",
        r"[$%\u276f](?= |$)",
    )
]
#: A root prompt, a trace of `set -x` or no prompt at all: each may as well start a remark.
_PERHAPS_PROMPT = re.compile(r"(?:(?P<host>[A-Za-z][\w.-]{0,99})?(?P<mark>[#$%+]) *)?(?P<command>[a-z./].*)")
_SHELL_SYNTAX = re.compile(r" --?[A-Za-z]| \| |; do |^\./| /\w")
_PLAIN_ARGUMENT = re.compile(r"[\w./]*[\d_/]\S*|link|show|stat|statistics?")
_WORD = re.compile(r"[|;&<>]+|[^\s|;&<>\"']+")


@dataclass(frozen=True)
class Command:
    text: str = ""
    #: The host that its prompt names.
    prompt_host: str | None = None
    #: The working directory, as far as it is known.
    folder: str = ""
    line: int = 0

    @cached_property
    def words(self) -> list[str]:
        return _WORD.findall(re.sub(r"\b2>", ">", self.text))

    def arguments(self, *programs: str) -> list[str]:
        """Those of the first of these programs that it runs."""
        found: list[str] | None = None
        for word in self.words:
            if found is None:
                found = [] if posixpath.basename(word) in programs else None
            elif word[0] in "|;&<>#":
                break
            else:
                found.append(word)
        return found or []

    def runs(self, *programs: str) -> bool:
        return any(word.rpartition("/")[2] in programs for word in self.words)

    def option(self, programs: tuple[str, ...], short: str, long: str) -> str | None:
        """None too where a variable of the shell hides the value."""
        words = self.arguments(*programs)
        for word, following in zip(words, [*words[1:], ""], strict=False):
            if word in (short, long):
                return literal(following)
            if word.startswith(f"{long}=") or (word.startswith(short) and not word.startswith("--")):
                return literal(word.removeprefix(f"{long}=").removeprefix(short))
        return None

    @property
    def is_redirected(self) -> bool:
        return "|" in self.text or ">" in self.text

    @property
    def is_parallel(self) -> bool:
        return self.runs(*_PARALLEL_SHELLS)

    @cached_property
    def host(self) -> str | None:
        """The one host that it ran on, if that is known."""
        if self.is_parallel:
            return None
        return self._ssh_destination() if self.runs("ssh") else self.prompt_host

    @cached_property
    def targets(self) -> list[str]:
        """The hosts that a parallel shell was told to reach, if they are all spelt out."""
        nodes = self.option(("pdsh", "clush"), "-w", "--nodes") or self._only_node_of_srun()
        if not nodes or "-x" in self.words or not re.fullmatch(r"[\w.,\[\]-]+", nodes):
            return []
        try:
            return hostlist.expand(nodes)
        except ValueError:
            return []

    @property
    def loop_values(self) -> list[str]:
        """The words after `for NAME in`."""
        return self.arguments("for")[2:]

    @property
    def next_folder(self) -> str:
        destination = self.arguments("cd")
        return posixpath.normpath(posixpath.join(self.folder, destination[0])) if destination else self.folder

    def _only_node_of_srun(self) -> str | None:
        """Among several, srun's labels are the numbers of tasks, which name no host."""
        nodes = self.option(("srun",), "-w", "--nodelist") or ""
        is_labelled = "-l" in self.words or "--label" in self.words
        return nodes if re.fullmatch(r"[\w.-]+", nodes) and not is_labelled else None

    def _ssh_destination(self) -> str | None:
        words = iter(self.arguments("ssh"))
        for word in words:
            if not word.startswith("-"):
                return literal(word.rpartition("@")[2])
            if len(word) == 2 and word[1] in _SSH_OPTIONS_WITH_VALUES:
                next(words, None)
        return None


def literal(word: str) -> str | None:
    return word if word and set(word).isdisjoint("${}*?") else None


def command_in(text: str, previous: Command) -> Command | None:
    """None for a line that is no prompt."""
    prompt = next(filter(None, (pattern.match(text) for pattern in _PROMPTS)), None)
    if prompt is None:
        prompt = _PERHAPS_PROMPT.match(text)
        if prompt is None or not _looks_typed(prompt["command"], has_mark=bool(prompt["mark"])):
            return None
    parts = prompt.groupdict()
    host, folder = parts.get("host"), previous.next_folder
    # Most prompts show only the last part of the folder that `cd` went to.
    if (shown := parts.get("folder")) and not folder.endswith(f"/{shown}"):
        folder = shown
    return Command(parts["command"], host, folder)


def _looks_typed(text: str, *, has_mark: bool) -> bool:
    program, *arguments = text.split()
    is_known, has_syntax = posixpath.basename(program) in PROGRAMS, bool(_SHELL_SYNTAX.search(text))
    if has_mark:
        return is_known or has_syntax
    return is_known and (has_syntax or all(map(_PLAIN_ARGUMENT.fullmatch, arguments)))
