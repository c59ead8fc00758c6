"""The warning that a busy port earns on every test, and the one row that all of them share."""

from collections.abc import Hashable
from typing import Any

from rdmacheck.checks.case import Conclusion, Doubt
from rdmacheck.results import Result, Verdict
from rdmacheck.results.facts import Exercised
from rdmacheck.results.folding import Foldable, in_ranges
from rdmacheck.support.text import counted


class CountersUnchecked(Foldable, frozen=True):
    """Delivery was right, and the counters could not be checked. All results with one reason share a row."""

    folds_problems = True

    def to_json(self) -> dict[str, Any]:
        return {"counters_checked": False}

    def likeness(self, result: Result) -> Hashable:
        return None


class Drowned(CountersUnchecked, frozen=True):
    """Other traffic kept the counters from being checked."""

    def summarise(self, group: list[Result]) -> str:
        ports = {port for result in group for port in result.require(Exercised).ports}
        return (
            f"{in_ranges(sorted(ports, key=str))}: in {counted(len(group), 'test')} every message arrived intact, but "
            "the counters were not checked: other traffic could have hidden an error. "
            "Run again when the ports are quiet."
        )


def drowned(text: str, doubt: Doubt | None = None) -> Conclusion:
    return Conclusion(Verdict.WARN, text, facts=(Drowned(),), doubt=doubt)
