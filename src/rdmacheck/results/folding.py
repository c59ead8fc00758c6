"""Shorten results for people, by giving like results one row."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import ClassVar

from rdmacheck.results.result import Fact, Result, worst_first
from rdmacheck.results.verdict import Verdict

#: With more splits than this, a row for each would bury the findings.
_MOST_SPLITS = 12


class Foldable(Fact, frozen=True):
    """A fact that says which results its own may share a row with, and what that row says."""

    #: Whether results that are not passes share rows too.
    folds_problems: ClassVar[bool] = False

    def likeness(self, result: Result) -> Hashable:
        """Equal for results that may share a row, given equal verdicts, checks and causes."""
        raise NotImplementedError

    def split(self, result: Result) -> Hashable:
        """Keeps like results apart, for as long as that makes only a few rows."""
        return None

    def summarise(self, group: list[Result]) -> str:
        raise NotImplementedError


def fold(results: Iterable[Result]) -> list[Result]:
    """Worst first."""
    ordered = worst_first(results)
    keys = list(map(_key, ordered))
    splits = {split for _, split in keys if split is not None}
    rows: dict[Hashable, list[Result]] = defaultdict(list)
    for result, (kind, split) in zip(ordered, keys, strict=True):
        rows[kind, len(splits) <= _MOST_SPLITS and split].append(result)
    return list(map(_merge, rows.values()))


def _key(result: Result) -> tuple[Hashable, Hashable]:
    foldable = result.fact(Foldable)
    if foldable is None or not (result.verdict is Verdict.PASS or foldable.folds_problems):
        return object(), None
    kind = (result.verdict, result.check, result.cause, result.emulated, type(foldable), foldable.likeness(result))
    return kind, foldable.split(result)


def _merge(group: list[Result]) -> Result:
    first = group[0]
    if len(group) == 1:
        return first
    return replace(first, message=first.require(Foldable).summarise(group), place=None, facts=())
