"""The hosts that a plan's names and patterns stand for."""

from collections.abc import Callable, Iterable

from rdmacheck.support import hostlist


def named_by(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Plain names are looked up, since a plan may list thousands."""
    parts = {part.strip() for pattern in patterns for part in hostlist.parts(pattern)}
    names = {part for part in parts if set(part).isdisjoint("*?[")}
    others = parts - names
    return lambda host: host in names or any(hostlist.matches(host, pattern) for pattern in others)
