"""The five verdicts."""

from enum import StrEnum
from functools import cached_property


class Ranked(StrEnum):
    @cached_property
    def rank(self) -> int:
        """Its place in the order in which the members are listed."""
        return list(type(self)).index(self)


class Verdict(Ranked):
    """Listed worst first."""

    FAIL = "fail"
    UNKNOWN = "unknown"
    WARN = "warn"
    PASS = "pass"
    SKIP = "skip"

    @property
    def is_bad(self) -> bool:
        return self in (Verdict.FAIL, Verdict.UNKNOWN)

    @property
    def is_problem(self) -> bool:
        """Someone should look at it."""
        return self not in (Verdict.PASS, Verdict.SKIP)

    @property
    def exit_status(self) -> int:
        return {Verdict.FAIL: 1, Verdict.WARN: 0, Verdict.PASS: 0}.get(self, 3)
