"""The results of a soak: those of the round that it kept, and the findings of all, with how often and when."""

from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec

from rdmacheck.evidence.soak import Sightings, Soak, Spell
from rdmacheck.results import Cause, Fact, Result, Verdict
from rdmacheck.results.changes import identity
from rdmacheck.support.text import counted

#: A message names this many spells.
_MOST_SPELLS = 4


class Seen(Fact, frozen=True):
    rounds: int
    of_rounds: int
    spell_count: int
    spells: list[Spell]

    def to_json(self) -> dict[str, Any]:
        first, last = self.spells[0].started, self.spells[-1].ended
        return {"seen": {**super().to_json(), **msgspec.to_builtins({"first": first, "last": last})}}


def with_other_rounds(results: list[Result], soak: Soak) -> list[Result]:
    sighted = [(sightings, sightings.finding.restore()) for sightings in soak.sightings]
    known = {identity(finding) for _, finding in sighted}
    findings = [_with_sightings(finding, sightings, soak) for sightings, finding in sighted]
    if soak.error:
        text = f"The soak ended early, because round {soak.rounds + 1:,} could not be run: {soak.error}"
        findings.append(Result("run", Verdict.UNKNOWN, text, cause=Cause.UNDETERMINED))
    return findings + [each for each in results if not (each.verdict.is_problem and identity(each) in known)]


def _with_sightings(finding: Result, sightings: Sightings, soak: Soak) -> Result:
    seen = Seen(sightings.rounds, soak.rounds, sightings.spell_count, sightings.spells)
    return replace(finding, message=f"{finding.message} {_how_often(seen)}", facts=(*finding.facts, seen))


def _how_often(seen: Seen) -> str:
    spells = list(map(_rounds, seen.spells))
    if seen.spell_count > _MOST_SPELLS:
        spells = [*spells[: _MOST_SPELLS - 1], "...", spells[-1]]
    which = "" if seen.rounds == seen.of_rounds else f" (no. {', '.join(spells)})"
    times = f"between {_time(seen.spells[0].started)} and {_time(seen.spells[-1].ended)} UTC"
    return f"Seen in {seen.rounds:,} of {counted(seen.of_rounds, 'round')}{which}, {times}."


def _rounds(spell: Spell) -> str:
    return (
        str(spell.first_round) if spell.first_round == spell.last_round else f"{spell.first_round}-{spell.last_round}"
    )


def _time(time: datetime) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S")
