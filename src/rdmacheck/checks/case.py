"""What the checks work from and what they produce."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from rdmacheck.evidence.ports import ports_of
from rdmacheck.evidence.run import Job, PortId, Record, Run
from rdmacheck.results import Result, Verdict


class Cause(StrEnum):
    """Where one host shows several, the earlier explains the later."""

    HOST_DOWN = "host-down"
    DEVICE_RESET = "device-reset"
    LINK_DOWN = "link-down"
    LINK_FLAP = "link-flap"
    BLOCKED_PORT = "blocked-port"
    MTU_MISMATCH = "mtu-mismatch"
    LOSS = "loss"
    COUNTER_SKEW = "counter-skew"
    MULTICAST_DROP = "multicast-drop"
    MULTICAST_DUPLICATE = "multicast-duplicate"
    UNDETERMINED = "undetermined"


@dataclass(frozen=True)
class Observation:
    """What one check saw, before the diagnosis folds related failures into one finding."""

    result: Result
    ends: tuple[PortId, ...] = ()
    job: Job | None = None
    #: This evidence alone shows that `result.host` is at fault.
    conclusive: bool = False
    #: The ports that packets failed to reach.
    toward: tuple[PortId, ...] = ()

    @property
    def is_bad(self) -> bool:
        return self.result.verdict in (Verdict.FAIL, Verdict.UNKNOWN)


@dataclass
class Conclusion:
    """A check's decision about one job."""

    verdict: Verdict
    text: str
    cause: Cause | None = None
    culprit: PortId | None = None
    toward: tuple[PortId, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)


class Case:
    """A run, indexed."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.ports = ports_of(run)
        self._records = {(record.job, record.end): record for host in run.hosts.values() for record in host.records}

    def records_of(self, job: Job) -> list[Record | None]:
        return [self._records.get((job.id, index)) if end in self.ports else None for index, end in enumerate(job.ends)]

    def tolerates(self, setting: str) -> bool:
        return self.run.plan.get(setting) == "warn"

    def emulated(self, ends: Iterable[PortId]) -> str | None:
        profiles = {self.ports[end].survey.emulated for end in ends if end in self.ports}
        return ", ".join(sorted(profile for profile in profiles if profile)) or None

    def observe(
        self,
        check: str,
        title: str,
        conclusion: Conclusion,
        ends: Sequence[PortId],
        job: Job | None = None,
        subject: PortId | None = None,
    ) -> Observation:
        """File a conclusion under its culprit or else under `subject`, the end that packets missed, or the first."""
        place = conclusion.culprit or subject or next(iter((*conclusion.toward, *ends)), None)
        is_bad = conclusion.verdict in (Verdict.FAIL, Verdict.UNKNOWN)
        cause = conclusion.cause or (Cause.UNDETERMINED if is_bad else None)
        result = Result(
            check,
            conclusion.verdict,
            f"{title}: {conclusion.text}" if title else conclusion.text,
            host=place.host if place else None,
            device=place.device if place else None,
            port=place.port if place else None,
            cause=cause and cause.value,
            emulated=self.emulated([subject] if subject and len(ends) > 2 else ends),
            details=conclusion.details,
        )
        return Observation(result, tuple(ends), job, conclusion.culprit is not None, conclusion.toward)


def interruption(ends: Sequence[PortId], records: Sequence[Record | None], readings: int) -> Conclusion | None:
    """Why a job has no evidence to judge, or None if it has: each end must have made `readings` readings."""
    failures = [(end, record.failure) for end, record in zip(ends, records, strict=True) if record and record.failure]
    # An end that only saw its peer leave knows less than that peer does.
    for end, failure in sorted(failures, key=lambda pair: pair[1].kind == "peer_left"):
        if failure.kind == "unsupported":
            return Conclusion(Verdict.SKIP, f"{end} does not support it: {failure.message}.")
        advice = ""
        if failure.kind == "peer_lost":
            advice = " If that host is up, check that TCP to that address is allowed, or set rdmacheck_agent_port."
        return Conclusion(
            Verdict.UNKNOWN,
            f"it did not finish on {end}: {failure.message}.{advice}",
            details={"not_finished": failure.kind},
        )
    for end, record in zip(ends, records, strict=True):
        if record is None or len(record.readings) != readings:
            return Conclusion(Verdict.UNKNOWN, f"no evidence came from {end}.", details={"not_finished": "missing"})
    return None


def listed(counters: dict[str, int]) -> str:
    return ", ".join(f"{name} +{growth:,}" for name, growth in counters.items())


def named(things: Iterable[object], most: int = 6) -> str:
    names = list(dict.fromkeys(map(str, things)))
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
