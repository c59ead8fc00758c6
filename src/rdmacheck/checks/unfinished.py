"""Jobs that left nothing to judge: those that broke off, and those that were never scheduled."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal

from rdmacheck.checks.case import Case, Conclusion, Observation
from rdmacheck.counters.port import PortId
from rdmacheck.evidence.run import Failure, FailureKind, Omission, Record
from rdmacheck.results import Cause, Fact, HostPlace, Result, Verdict
from rdmacheck.results.folding import Foldable, in_ranges
from rdmacheck.support.text import named


class Unfinished(Fact, frozen=True):
    not_finished: FailureKind | Literal["missing"]

    @property
    def has_hung(self) -> bool:
        return self.not_finished in ("deadline", "device")

    @property
    def was_cut_short(self) -> bool:
        """By the end of the run, and not by anything on its path."""
        return self.not_finished in ("missing", "stopped")


class Omitted(Foldable, frozen=True):
    reason: str
    hosts: list[str]
    #: The fault that would account for it.
    cause: Cause | None
    places: list[HostPlace]
    folds_problems = True

    def to_json(self) -> dict[str, Any]:
        return {"omitted": self.reason, "hosts": self.hosts}

    def likeness(self, result: Result) -> Hashable:
        return self.reason

    def topic(self, result: Result) -> str:
        return f"{sorted(self.hosts)}: {self.reason}"

    def summarise(self, group: list[Result]) -> str:
        places = [place for each in group for place in each.require(Omitted).places]
        return f"{in_ranges(places, in_full=group[0].verdict.is_problem)}: {self.reason}."


def interruption(ends: Sequence[PortId], records: Sequence[Record | None], readings: int) -> Conclusion | None:
    """Why a job has no evidence to judge, or None if no end failed and each made `readings` readings."""
    failures = [(end, record.failure) for end, record in zip(ends, records, strict=True) if record and record.failure]
    if failures:
        # An end that only saw its peer leave knows less than that peer does.
        return _failed(*min(failures, key=lambda pair: pair[1].kind == "peer_left"))
    for end, record in zip(ends, records, strict=True):
        if record is None or len(record.readings) != readings:
            return Conclusion(Verdict.UNKNOWN, f"no evidence came from {end}.", facts=(Unfinished("missing"),))
    return None


def _failed(end: PortId, failure: Failure) -> Conclusion:
    if failure.kind == "unsupported":
        return Conclusion(Verdict.SKIP, f"{end} does not support it: {failure.message}.")
    text = f"it did not finish on {end}: {failure.message}."
    if failure.kind == "peer_lost":
        # Agents are not all stopped at the same moment, so one may find that another has gone.
        text += (
            " If that host is up and the run was not interrupted, check that TCP to that address is allowed, "
            "or set rdmacheck_agent_port."
        )
    return Conclusion(Verdict.UNKNOWN, text, facts=(Unfinished(failure.kind),))


def check_omission(case: Case, omission: Omission) -> Observation:
    verdict = Verdict.SKIP if omission.excused else Verdict.UNKNOWN
    if omission.warns:
        verdict = Verdict.WARN
    hosts = list(dict.fromkeys(end.host for end in omission.ends))
    omitted = Omitted(omission.reason, hosts, omission.cause or None, [end.place for end in omission.ends])
    conclusion = Conclusion(verdict, f"{omission.reason}.", facts=(omitted,))
    return case.observe(omission.check, named(omission.ends), conclusion, omission.ends)
