"""What a check concludes, and how many conclusions add up to one verdict."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

RESULTS_FORMAT = 1


class Verdict(StrEnum):
    """Listed worst first."""

    FAIL = "fail"
    UNKNOWN = "unknown"
    WARN = "warn"
    PASS = "pass"
    SKIP = "skip"

    @property
    def rank(self) -> int:
        return _RANKS[self]

    @property
    def exit_status(self) -> int:
        return {Verdict.FAIL: 1, Verdict.WARN: 0, Verdict.PASS: 0}.get(self, 3)


_RANKS = {verdict: rank for rank, verdict in enumerate(Verdict)}


@dataclass(frozen=True, slots=True)
class Result:
    """One conclusion. `message` says where, what was seen, what was expected and what to try."""

    check: str
    verdict: Verdict
    message: str
    host: str | None = None
    device: str | None = None
    port: int | None = None
    cause: str | None = None
    #: The emulator's profile, where an emulated device took part.
    emulated: str | None = None
    #: The figures behind the message, as plain JSON values.
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def emulation_note(self) -> str:
        """What to put after the message so that nobody takes an emulated device for a real one."""
        if not self.emulated:
            return ""
        unreleased = "; no rxe release behaves as rxe-next does" if "rxe-next" in self.emulated else ""
        return f" (emulated {self.emulated}{unreleased})"

    def to_json(self) -> dict[str, Any]:
        return {
            "check": self.check,
            "verdict": self.verdict.value,
            "host": self.host,
            "device": self.device,
            "port": self.port,
            "message": self.message,
            "cause": self.cause,
            "emulated": self.emulated,
            "details": self.details,
        }


def overall(results: Iterable[Result]) -> Verdict:
    """The worst verdict. A run that checked nothing is unknown."""
    checked = {result.verdict for result in results} - {Verdict.SKIP}
    return min(checked, key=_RANKS.__getitem__, default=Verdict.UNKNOWN)


def worst_first(results: Iterable[Result]) -> list[Result]:
    return sorted(results, key=lambda result: _RANKS[result.verdict])


def results_document(results: Iterable[Result]) -> dict[str, Any]:
    """What `--format json` prints."""
    ordered = worst_first(results)
    return {
        "format": RESULTS_FORMAT,
        "verdict": overall(ordered).value,
        "results": [result.to_json() for result in ordered],
    }
