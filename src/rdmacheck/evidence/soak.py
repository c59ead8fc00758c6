"""What a soak keeps of its rounds. A saved soak is the evidence of its worst round, with this beside it."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from rdmacheck.evidence.snapshot import Time
from rdmacheck.results import Cause, HostPlace, LinkPlace, Result, SwitchPlace, Verdict
from rdmacheck.results.facts import Exercised, FailedTests, Kept, Symptoms, Topic, Unproven
from rdmacheck.support.text import counted


class Spell(Struct, frozen=True):
    """Rounds in a row, counted from 1, with the start of the first and the end of the last."""

    first_round: int
    last_round: int
    started: Time
    ended: Time


class KeptResult(Struct, omit_defaults=True):
    """A finding whose evidence is gone, with all that reports, comparisons and retests read of it."""

    check: str
    verdict: Verdict
    message: str
    cause: Cause | None = None
    emulated: str | None = None
    host: HostPlace | None = None
    switch: SwitchPlace | None = None
    link: LinkPlace | None = None
    details: dict[str, Any] = {}
    topics: list[str] = []
    suspects: list[str] = []
    symptoms: Symptoms | None = None
    exercised: Exercised | None = None
    failed_tests: FailedTests | None = None
    unproven: Unproven | None = None

    @classmethod
    def of(cls, result: Result) -> "KeptResult":
        place = result.place
        return cls(
            result.check,
            result.verdict,
            result.message,
            result.cause,
            result.emulated,
            host=place if isinstance(place, HostPlace) else None,
            switch=place if isinstance(place, SwitchPlace) else None,
            link=place if isinstance(place, LinkPlace) else None,
            details={key: value for key, value in result.details.items() if key != "symptoms"},
            topics=sorted(result.topics),
            suspects=[name for fact in result.facts for name in fact.suspects()],
            symptoms=result.fact(Symptoms),
            exercised=result.fact(Exercised),
            failed_tests=result.fact(FailedTests),
            unproven=result.fact(Unproven),
        )

    def restore(self) -> Result:
        typed = filter(None, (self.symptoms, self.exercised, self.failed_tests, self.unproven))
        facts = (Kept(self.details, self.suspects), *map(Topic, self.topics), *typed)
        place = self.host or self.switch or self.link
        return Result(self.check, self.verdict, self.message, place, self.cause, self.emulated, facts)


class Sightings(Struct):
    #: As it first was at its worst.
    finding: KeptResult
    rounds: int
    #: The first few and the latest.
    spells: Annotated[list[Spell], Meta(min_length=1)]
    spell_count: int


class Soak(Struct, kw_only=True):
    #: As asked for.
    seconds: float
    #: How many rounds had each verdict.
    verdicts: dict[Verdict, int] = {}
    #: The one whose evidence the run holds.
    kept_round: int = 0
    sightings: list[Sightings] = []
    #: Sightings of findings for which the list had no room.
    unlisted: int = 0
    #: Why a round could not be run.
    error: str | None = None

    @property
    def rounds(self) -> int:
        return sum(self.verdicts.values())

    @property
    def summary(self) -> str:
        verdicts = ", ".join(f"{self.verdicts[each]:,} {each}" for each in Verdict if self.verdicts.get(each))
        text = f"A soak of {counted(self.rounds, 'round')}: {verdicts}."
        text += f" The findings are those of every round, and all else is from round {self.kept_round:,}."
        if self.unlisted:
            text += f" There was no room for {counted(self.unlisted, 'sighting')} of further findings."
        return text

    def to_json(self) -> dict[str, Any]:
        verdicts = {verdict.value: count for verdict, count in self.verdicts.items()}
        return {"seconds": self.seconds, "rounds": self.rounds, "verdicts": verdicts, "kept_round": self.kept_round}
