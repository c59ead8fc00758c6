"""Match the findings of two runs. A finding is a result that fails, warns or is unknown."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from enum import StrEnum

from rdmacheck.results.facts import Symptoms
from rdmacheck.results.result import Result, worst_first
from rdmacheck.results.second_look import Audited, SecondLook


class Status(StrEnum):
    NEW = "new"
    CONTINUING = "continuing"
    #: It is gone, and the later run could not have shown it.
    NOT_CHECKED = "not-checked"
    FIXED = "fixed"

    @property
    def is_former(self) -> bool:
        return self in (Status.NOT_CHECKED, Status.FIXED)


@dataclass(frozen=True)
class Change:
    status: Status
    #: The later run's where it has one, and else the earlier run's.
    finding: Result
    #: A continuing finding, as the earlier run had it.
    earlier: Result | None = None

    @property
    def has_worsened(self) -> bool:
        return self.earlier is not None and self.finding.verdict.rank < self.earlier.verdict.rank


def identity(finding: Result) -> Hashable:
    """Equal for one finding in any run, whatever its figures and verdict."""
    # Which of its symptoms leads a diagnosis is a matter of chance.
    check = None if finding.fact(Symptoms) else finding.check
    return finding.place, finding.cause, check, finding.topics


def match_findings(earlier: Iterable[Result], later: Iterable[Result], audited: Audited | None = None) -> list[Change]:
    """Every finding of either run, by status and then worst first. Give all results: passes show what was checked."""
    later = worst_first(later)
    unmatched: dict[Hashable, list[Result]] = defaultdict(list)
    for finding in _findings(worst_first(earlier)):
        unmatched[identity(finding)].append(finding)
    changes = []
    for finding in _findings(later):
        if alike := unmatched[identity(finding)]:
            changes.append(Change(Status.CONTINUING, finding, alike.pop(0)))
        else:
            changes.append(Change(Status.NEW, finding))
    second_look = SecondLook(later, audited)
    for gone in unmatched.values():
        changes += [Change(Status.FIXED if second_look.clears(each) else Status.NOT_CHECKED, each) for each in gone]
    return sorted(changes, key=lambda change: (list(Status).index(change.status), change.finding.verdict.rank))


def _findings(results: Iterable[Result]) -> list[Result]:
    return [result for result in results if result.verdict.is_problem]
