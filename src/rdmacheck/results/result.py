"""One conclusion, and how many add up to one verdict."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import msgspec

from rdmacheck.catalogue import unreleased_profiles
from rdmacheck.results.cause import Cause
from rdmacheck.results.place import HostPlace, LinkPlace, Place, SwitchPlace
from rdmacheck.results.verdict import Verdict

RESULTS_FORMAT = 1


class CounterGrowth(NamedTuple):
    counter: str
    value: int | None
    delta: int | None


class Fact(msgspec.Struct, frozen=True, omit_defaults=True):
    """Figures behind a result. Code reads them by type, and JSON shows their fields as the result's `details`."""

    def to_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return fields

    def label(self) -> str | None:
        """What tells this test from others of the same check and place."""
        return None

    def lasting_label(self) -> str | None:
        """The label, without what may differ each time that the test is made."""
        return self.label()

    def is_exact(self) -> bool:
        """It held counters to a prediction, with no allowance for other traffic."""
        return False

    def topic(self, result: "Result") -> str | None:
        """What tells this finding from others of the same place and cause. It holds no figure that varies."""
        return None

    def suspects(self) -> list[str]:
        """For a finding with no one place, the names of those where the fault may be."""
        return []

    def counter_growth(self) -> list[CounterGrowth]:
        """Where it tells how several counters grew, each of them, with the most telling first."""
        return []

    def evidence(self, result: "Result") -> list[str]:
        """Lines to show under a failed assertion."""
        return []


SomeFact = TypeVar("SomeFact", bound=Fact)


@dataclass(frozen=True, slots=True)
class Result:
    """`message` says where, what was seen, what was expected and what to try. It is for people alone."""

    check: str
    verdict: Verdict
    message: str
    #: None where it is about the whole run, or where no one place is to blame.
    place: Place | None = None
    cause: Cause | None = None
    #: The emulator's profiles, with commas, where emulated devices took part.
    emulated: str | None = None
    #: A later fact overrides an earlier one.
    facts: tuple[Fact, ...] = ()

    @property
    def host(self) -> str | None:
        return self.place.host if isinstance(self.place, HostPlace) else None

    @property
    def device(self) -> str | None:
        return self.place.device if isinstance(self.place, HostPlace) else None

    @property
    def port(self) -> int | None:
        return self.place.port if isinstance(self.place, HostPlace) else None

    @property
    def switch(self) -> str | None:
        return self.place.switch if isinstance(self.place, SwitchPlace) else None

    @property
    def link(self) -> tuple[str, str] | None:
        return self.place.switches if isinstance(self.place, LinkPlace) else None

    def fact(self, kind: type[SomeFact]) -> SomeFact | None:
        for fact in reversed(self.facts):
            if isinstance(fact, kind):
                return fact
        return None

    def require(self, kind: type[SomeFact]) -> SomeFact:
        fact = self.fact(kind)
        assert fact is not None, f"this {self.check} result has no {kind.__name__}"
        return fact

    @property
    def details(self) -> dict[str, Any]:
        details: dict[str, Any] = {}
        for fact in self.facts:
            details |= fact.to_json()
        return details

    @property
    def topics(self) -> frozenset[str]:
        return frozenset(filter(None, (fact.topic(self) for fact in self.facts)))

    @property
    def test(self) -> tuple[str, ...]:
        """Its check, and what tells it from other tests of that check at the same place, in any run."""
        return self.check, *filter(None, (fact.lasting_label() for fact in self.facts))

    @property
    def profiles(self) -> list[str]:
        return self.emulated.split(", ") if self.emulated else []

    @property
    def emulation_note(self) -> str:
        """What to put after the message so that nobody takes an emulated device for a real one."""
        if not self.emulated:
            return ""
        parts = [f"emulated {self.emulated}"]
        for profile in self.profiles:
            if driver := unreleased_profiles().get(profile):
                parts.append(f"no {driver} release behaves as {profile} does")
        return f" ({'; '.join(parts)})"

    def to_json(self) -> dict[str, Any]:
        return {
            "check": self.check,
            "verdict": self.verdict.value,
            "host": self.host,
            "device": self.device,
            "port": self.port,
            "switch": self.switch,
            "link": self.link and list(self.link),
            "message": self.message,
            "cause": self.cause and self.cause.value,
            "emulated": self.emulated,
            "details": self.details,
        }


def overall(results: Iterable[Result]) -> Verdict:
    """The worst verdict. A run that checked nothing is unknown."""
    checked = {result.verdict for result in results} - {Verdict.SKIP}
    return min(checked, key=lambda verdict: verdict.rank, default=Verdict.UNKNOWN)


def worst_first(results: Iterable[Result]) -> list[Result]:
    return sorted(results, key=lambda result: result.verdict.rank)


def hosts_with(verdict: Verdict, results: Iterable[Result]) -> set[str]:
    return {result.host for result in results if result.verdict is verdict and result.host}


def results_document(results: Iterable[Result]) -> dict[str, Any]:
    """What `--format json` prints."""
    ordered = worst_first(results)
    return {
        "format": RESULTS_FORMAT,
        "verdict": overall(ordered).value,
        "results": [result.to_json() for result in ordered],
    }
