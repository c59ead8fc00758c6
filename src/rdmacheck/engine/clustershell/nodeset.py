"""Turn node sets and host files into names, as clush does."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from configparser import Error as ConfigError
from pathlib import Path

from ClusterShell.NodeSet import NodeSet, NodeSetException
from ClusterShell.NodeUtils import GroupResolverError, GroupResolverSourceError, GroupSourceError
from ClusterShell.RangeSet import RangeSetException

from rdmacheck.engine.clustershell.groups import resolver
from rdmacheck.errors import InputError
from rdmacheck.support import hostlist
from rdmacheck.support.files import read_text
from rdmacheck.support.text import suggestion

MOST_NODES = 20_000

#: A host's name or address, perhaps after `user@`. ssh would take one that begins with `-` for an option.
_NAME = re.compile(r"(\w[\w.-]{0,99}@)?[\w:][\w.:%-]{0,252}", re.ASCII)
_TERM = re.compile(r"(?:[^,!&^\[]|\[[^\]]*\]?)+")
_BRACKETS = re.compile(r"\[([^\]]*)")
_SPAN = re.compile(r"(\d+)\s*-\s*(\d+)")
_ADDED_GROUP = re.compile(r"(?:^|,)(@[^,!&^\[]+)(?=$|[,!&^])")
#: What MPI's host files add to a name: `gpu01 slots=8`, `gpu01:8`.
_SLOTS = re.compile(r"[\w-]+=\S*|(?<=[^:]):\d+$")
LIBRARY_ERRORS = (
    NodeSetException,
    RangeSetException,
    GroupResolverError,
    GroupSourceError,
    ConfigError,
    ValueError,
    # How it refuses a range that the digits after its bracket have stretched.
    AssertionError,
)


def select(node_sets: Iterable[str], host_files: Iterable[Path] = (), excluded: Iterable[str] = ()) -> tuple[str, ...]:
    """Each host that the sets and files name and `excluded` does not, once, in the order given."""
    chosen: dict[str, str] = {}
    for node_set in node_sets:
        for word in node_set.split():
            _require_groups(word)
            _add(chosen, word)
    for path in host_files:
        _add_file(chosen, path)
    if not chosen:
        raise InputError("the node set holds no host")
    for node_set in excluded:
        for name in (name for word in node_set.split() for name in _expand(word)):
            chosen.pop(name.lower(), None)
    if not chosen:
        raise InputError("-x leaves out every host of the node set")
    return tuple(chosen.values())


def _add(chosen: dict[str, str], word: str) -> None:
    for name in _expand(word):
        chosen.setdefault(name.lower(), name)
    _require_few(len(chosen))


def _add_file(chosen: dict[str, str], path: Path) -> None:
    words: dict[str, int] = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        for word in _node_sets_in(line):
            words.setdefault(word, number)
    if not words:
        raise InputError(f"{path}: it names no host")
    for word, number in words.items():
        try:
            _require_groups(word)
            _add(chosen, word)
        except InputError as error:
            raise InputError(f"{path}: line {number}: {error}") from None
    if not chosen:
        raise InputError(f"{path}: it names no host")


def _node_sets_in(line: str) -> Iterator[str]:
    for position, word in enumerate(line.partition("#")[0].split()):
        # ssh would take the count of slots in `gpu01 8` for the address 0.0.0.8.
        if position and word.isdecimal():
            continue
        is_ipv6 = word.count(":") > 1
        if node_set := word if is_ipv6 else _SLOTS.sub("", word):
            yield node_set


def _require_groups(node_set: str) -> None:
    """To ClusterShell a misspelt group is an empty one, whose hosts would go unchecked without a word."""
    for group in _ADDED_GROUP.findall(node_set):
        if not _expand(group):
            raise InputError(f"the group {group:.60} is unknown or empty; `nodeset -l` lists ClusterShell's groups")


def _expand(node_set: str) -> list[str]:
    node_set = node_set.strip(",")
    if _NAME.fullmatch(node_set):
        return [node_set]
    try:
        # ClusterShell builds a range in memory before it can say how large it is.
        _require_few(most_names(node_set))
        nodes = NodeSet(node_set, resolver=resolver())
        _require_few(len(nodes))
    except LIBRARY_ERRORS as error:
        raise InputError(f"'{node_set:.60}' is not a node set: {in_words(error):.200}") from None
    names = list(nodes)
    require_names(names)
    return names


def require_names(names: Iterable[str]) -> None:
    for name in names:
        if not _NAME.fullmatch(name):
            raise InputError(f"'{name:.60}' is not a host's name")


def in_words(error: Exception) -> str:
    if isinstance(error, GroupResolverSourceError):
        return f"ClusterShell has no source of groups called '{error}'"
    return str(error)


def most_names(node_set: str) -> int:
    """An upper bound, groups apart, that is quick to work out however large the set."""

    def size(ranges: str) -> int:
        spans = sum(max(0, int(last) - int(first)) for first, last in _SPAN.findall(ranges))
        return spans + ranges.count(",") + 1

    return sum(math.prod(map(size, _BRACKETS.findall(term))) for term in _TERM.findall(node_set))


def _require_few(names: int) -> None:
    if names > MOST_NODES:
        raise InputError(f"the node set is larger than the limit of {MOST_NODES:,} hosts")


def limited(hosts: Sequence[str], limit: str | None) -> list[str]:
    """As with Ansible: those that any plain part matches, and every `&part`, and no `!part`."""
    if limit is None:
        return list(hosts)
    parts = [part.strip() for part in hostlist.parts(limit) if part.strip()]
    wanted = [_matching(hosts, part) for part in parts if part[0] not in "!&"]
    kept = set[str]().union(*wanted) if wanted or not parts else set(hosts)
    for part in parts:
        if part[0] == "&":
            kept &= _matching(hosts, part[1:])
        elif part[0] == "!":
            kept -= _matching(hosts, part[1:])
    if not kept:
        raise InputError("--limit leaves no host of the node set")
    return [host for host in hosts if host in kept]


def _matching(hosts: Sequence[str], pattern: str) -> set[str]:
    if pattern == "all":
        return set(hosts)
    if pattern.startswith("~"):
        try:
            found = set(filter(re.compile(pattern[1:]).match, hosts))
        except (re.error, OverflowError, ValueError, RecursionError) as error:
            raise InputError(f"--limit: '{pattern}' is not a regular expression: {error}") from None
    elif "*" in pattern or "?" in pattern:
        found = {host for host in hosts if hostlist.matches(host, pattern)}
    else:
        found = set(hosts).intersection(_expand(pattern))
    if not found:
        raise InputError(f"--limit: '{pattern}' matches no host of the node set{suggestion(pattern, hosts)}")
    return found
