"""Run a plan round after round, and keep a tally whose size does not grow with their number."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from rdmacheck.checks.between_rounds import Links, check_between, last_links
from rdmacheck.checks.judge import judge
from rdmacheck.errors import RdmacheckError
from rdmacheck.evidence.run import Run
from rdmacheck.evidence.soak import KeptResult, Sightings, Soak, Spell
from rdmacheck.results import Result, Verdict, overall, worst_first
from rdmacheck.results.changes import identity
from rdmacheck.support.interrupts import held
from rdmacheck.validation.session import now

MOST_FINDINGS = 1000
MOST_SPELLS = 50
#: Hosts that refuse at once must not be asked as fast as they can refuse.
_SHORTEST_ROUND_SECONDS = 1.0


@dataclass(frozen=True)
class Tally:
    """Never changed in place, so that Ctrl-C cannot leave a round half counted."""

    soak: Soak
    #: The latest of the worst rounds, under the first round's id and start.
    kept: Run | None = None
    latest: Verdict = Verdict.UNKNOWN
    _kept_verdict: Verdict = Verdict.SKIP
    _sightings: dict[Hashable, Sightings] = field(default_factory=dict)
    _links: Links = field(default_factory=dict)

    def with_round(self, run: Run) -> "Tally":
        """Of a round that was interrupted only failures count, since the rest is just unfinished."""
        results = worst_first([*judge(run).results, *check_between(self._links, run)])
        if run.finished is None:
            results = [result for result in results if result.verdict is Verdict.FAIL]
        if not results:
            return self
        number, verdict = self.soak.rounds + 1, overall(results)
        spell = Spell(
            number, number, datetime.fromisoformat(run.started), datetime.fromisoformat(run.finished or now())
        )
        sightings, unlisted = _counted(self._sightings, results, spell)
        soak = replace(
            self.soak,
            verdicts={**self.soak.verdicts, verdict: self.soak.verdicts.get(verdict, 0) + 1},
            sightings=list(sightings.values()),
            unlisted=self.soak.unlisted + unlisted,
        )
        if self.kept and (run.finished is None or verdict.rank > self._kept_verdict.rank):
            return Tally(soak, self.kept, verdict, self._kept_verdict, sightings, last_links(run))
        first = self.kept or run
        kept = replace(run, id=first.id, started=first.started)
        return Tally(replace(soak, kept_round=number), kept, verdict, verdict, sightings, last_links(run))

    def as_run(self, finished: str | None = None, error: str | None = None) -> Run:
        assert self.kept is not None, "a soak has at least one round"
        return replace(self.kept, finished=finished, soak=replace(self.soak, error=error))


def _counted(
    earlier: dict[Hashable, Sightings], results: list[Result], spell: Spell
) -> tuple[dict[Hashable, Sightings], int]:
    """The sightings with this round's, and how many had to go: the mildest and then the newest."""
    findings: dict[Hashable, Result] = {}
    for result in results:
        if result.verdict.is_problem:
            findings.setdefault(identity(result), result)
    sightings = earlier | {key: _seen_again(earlier.get(key), finding, spell) for key, finding in findings.items()}
    ranked = sorted(sightings.items(), key=lambda item: item[1].finding.verdict.rank)
    return dict(ranked[:MOST_FINDINGS]), sum(dropped.rounds for _, dropped in ranked[MOST_FINDINGS:])


def _seen_again(earlier: Sightings | None, finding: Result, spell: Spell) -> Sightings:
    if earlier is None:
        return Sightings(KeptResult.of(finding), 1, [spell], 1)
    worst = KeptResult.of(finding) if finding.verdict.rank < earlier.finding.verdict.rank else earlier.finding
    *older, last = earlier.spells
    if last.last_round + 1 == spell.first_round:
        longer = replace(last, last_round=spell.last_round, ended=spell.ended)
        return Sightings(worst, earlier.rounds + 1, [*older, longer], earlier.spell_count)
    return Sightings(worst, earlier.rounds + 1, [*earlier.spells[: MOST_SPELLS - 1], spell], earlier.spell_count + 1)


def soak(gather_round: Callable[[], Run], seconds: float, on_round: Callable[[Tally], None]) -> Run:
    """Start rounds until the time is up. Ctrl-C, or a round that cannot be run, ends it with the rounds so far."""
    started = time.monotonic()
    run = gather_round()
    if run.finished is None:
        return run
    tally, deadline = Tally(Soak(seconds=seconds)), started + seconds
    try:
        while True:
            with held("judging the round"):
                tally = tally.with_round(run)
            if run.finished is None:
                break
            on_round(tally)
            time.sleep(max(0.0, min(started + _SHORTEST_ROUND_SECONDS, deadline) - time.monotonic()))
            if (started := time.monotonic()) >= deadline:
                return tally.as_run(now())
            run = gather_round()
    except KeyboardInterrupt:
        pass
    except RdmacheckError as error:
        return tally.as_run(now(), str(error))
    return tally.as_run() if tally.kept else replace(run, finished=None)
