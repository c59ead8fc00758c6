"""The patterns that choose counters, and what to say of one that chooses none."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase

from rdmacheck.catalogue.index import entries, look_up
from rdmacheck.catalogue.perfquery_names import sysfs_name

#: Some of hfi1's names end in `,32`.
_COMMA = re.compile(r",(?!32\b)")
_MOST_SUGGESTIONS = 5


class Names:
    """Shell patterns, in any letter case, for a counter's name or its `folder/name`. With none, every counter.

    perfquery's names stand for those of sysfs. It remembers the names it has met, to tell which patterns were idle.
    """

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        parts = (part.strip() for text in patterns for part in _COMMA.split(text))
        self.patterns = list(dict.fromkeys(sysfs_name(part) or part for part in parts))
        self._matches: dict[tuple[str, str], list[str]] = {}

    @property
    def exact(self) -> list[str]:
        """The patterns that name one counter."""
        return [pattern for pattern in self.patterns if set(pattern).isdisjoint("*?[")]

    def matching(self, name: str, path: str) -> list[str]:
        if (name, path) not in self._matches:
            self._matches[name, path] = [
                pattern for pattern in self.patterns if _fits(path if "/" in pattern else name, pattern)
            ]
        return self._matches[name, path]

    def wants(self, name: str, path: str) -> bool:
        return bool(self.matching(name, path)) or not self.patterns

    def idle(self) -> list[str]:
        used = {pattern for patterns in self._matches.values() for pattern in patterns}
        return [pattern for pattern in self.patterns if pattern not in used]

    def near(self, pattern: str) -> list[str]:
        """Of the names that the hosts have: those that hold the pattern's text, then those spelt like it."""
        seen = {name.lower(): name for name, _ in self._matches}
        text = pattern.lower().strip("*?")[:100]
        holding = sorted(name for name in seen if text and text in name)
        near = dict.fromkeys([*holding, *get_close_matches(text, seen, _MOST_SUGGESTIONS, cutoff=0.7)])
        return [seen[name] for name in near][:_MOST_SUGGESTIONS]


def is_in_catalogue(pattern: str) -> bool:
    """Whether any driver has such a counter, so that the pattern is no slip of the hand."""
    return bool(look_up(pattern)) or any(_fits(entry.name, pattern) for entry in entries())


def _fits(name: str, pattern: str) -> bool:
    return fnmatchcase(name.lower(), pattern.lower())
