"""Judge the counters of one port, or those that a device keeps for all its ports."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from rdmacheck.audit.checks.history import Past
from rdmacheck.audit.facts import OneCounter, SomeCounters, Subject
from rdmacheck.audit.policy.rules import HostRules
from rdmacheck.catalogue import Kind
from rdmacheck.counters.growth import Growth
from rdmacheck.counters.readings import Counters, Key, Reading
from rdmacheck.results import Cause, Fact, Result, Verdict
from rdmacheck.support.text import amount, counted, duration, listed

_HOUR = 3600
#: One error in a second is no evidence of 3,600 an hour, so a rate is taken over at least this long.
_SHORTEST_WINDOW = 60


class CounterCheck:
    """A saturated error counter fails, as does any counter past its limit. Other errors are warnings.

    An error counter that cannot be read is unknown. Congestion and traffic are judged only where a policy says so.
    """

    def __init__(self, subject: Subject, growth: Growth, rules: HostRules, past: Past | None) -> None:
        self.subject, self.growth, self.past, self._rules = subject, growth, past, rules
        self._increments = growth.increments
        self.readings, self.deltas = self._increments.now, self._increments.deltas

    def findings(self) -> Iterator[Result]:
        tolerated: dict[Key, Reading] = {}
        uncompared: dict[str, int | None] = {}
        # By name and value, because rxe shows link_downed in two folders.
        found: dict[tuple[str, int | None], Result] = {}
        for key, reading in self.readings.items():
            if not reading.value and not self.deltas.get(key):
                continue
            if not self._is_judged(reading):
                yield from self._blind_to_congestion(reading)
            elif self._is_from_starting(key, reading) and not self._over_maximum(reading):
                continue
            elif finding := self._saturated(reading) or self._over_maximum(reading) or self._too_fast(key, reading):
                found.setdefault((reading.name, reading.value), finding)
            elif self.past and key not in self.deltas and self._has_rate_limit(reading):
                uncompared[reading.name] = reading.value
            elif reading.is_error and (self.deltas.get(key) or reading.name not in self._rules.maximum):
                tolerated[key] = reading
        yield from found.values()
        yield from self._tolerated(dict(sorted(tolerated.items())))
        yield from self._uncompared(uncompared)
        yield from self._unreadable()
        yield from self._unknown_counters()
        yield from self._falls()
        yield from self._survivors()

    def moved(self) -> dict[str, int]:
        """The growth of each counter that moved, by its path."""
        return {self.readings[key].path: delta for key, delta in self.deltas.items() if delta}

    @property
    def flaps(self) -> int:
        moved = ((key, delta) for key, delta in self.deltas.items() if delta)
        return max((delta for key, delta in moved if _counts_flaps(self.readings[key])), default=0)

    @property
    def readable_errors(self) -> int:
        return sum(reading.value is not None and reading.is_error for reading in self.readings.values())

    def _is_judged(self, reading: Reading) -> bool:
        return reading.is_error or self._rules.limits(reading.name)

    def _is_from_starting(self, key: Key, reading: Reading) -> bool:
        """It holds no more than a sound start leaves in it, and has not grown since."""
        if reading.counter is None or not 0 < (reading.value or 0) <= reading.counter.at_start:
            return False
        return not self.deltas.get(key) or key in self._increments.from_zero

    def _has_rate_limit(self, reading: Reading) -> bool:
        return reading.is_error or reading.name in self._rules.per_hour

    def _result(self, verdict: Verdict, cause: Cause, text: str, summary: str | None, fact: Fact) -> Result:
        return self.subject.result("errors", verdict, cause, text, summary, fact)

    def _about(self, reading: Reading, verdict: Verdict, cause: Cause, text: str, summary: str, **why: float) -> Result:
        name, advice = reading.name, ""
        if reading.counter:
            name += f" ({reading.counter.meaning})"
        if reading.counter and reading.is_error:
            advice = f" {reading.counter.advice}"
        fact = replace(OneCounter(counter=reading.name, source=reading.path, value=reading.value), **why)
        return self._result(verdict, cause, f"{name} {text}.{advice}", f"{reading.name} {summary}", fact)

    def _blind_to_congestion(self, reading: Reading) -> Iterator[Result]:
        if reading.counter and reading.counter.kind is Kind.CONGESTION and reading.is_saturated:
            text = f"{reading.name} is saturated, so congestion can no longer be seen. Have the counter cleared."
            yield self._result(Verdict.WARN, Cause.SATURATED, text, None, OneCounter(counter=reading.name))

    def _saturated(self, reading: Reading) -> Result | None:
        if not reading.is_saturated:
            return None
        words = (f"is saturated at {reading.value}, so it hides any further growth", "is saturated")
        if reading.is_error:
            return self._about(reading, Verdict.FAIL, Cause.SATURATED, *words)
        return self._over_maximum(reading) or self._about(reading, Verdict.UNKNOWN, Cause.SATURATED, *words)

    def _over_maximum(self, reading: Reading) -> Result | None:
        maximum = self._rules.maximum.get(reading.name)
        if maximum is None or (reading.value or 0) <= maximum:
            return None
        summary = f"above its limit of {maximum:,}"
        text = f"is {reading.value:,}, {summary}"
        return self._about(reading, Verdict.FAIL, Cause.OVER_LIMIT, text, f"is {summary}", limit=maximum)

    def _too_fast(self, key: Key, reading: Reading) -> Result | None:
        delta, counter = self.deltas.get(key), reading.counter
        limit = self._rules.per_hour.get(reading.name, counter.per_hour if counter else None)
        if not delta or limit is None or limit == math.inf or self.past is None:
            return None
        cause = Cause.LINK_FLAP if _counts_flaps(reading) else Cause.GROWING
        may_have_survived = key in self._increments.survivors
        # Bringing a link up may take it down once, and a counter that survived has seen it shut down too.
        if cause is Cause.LINK_FLAP and self.past.restarted and delta <= 1 + may_have_survived:
            return None
        seconds = self.past.whole_seconds if may_have_survived else self.past.seconds
        if seconds is None and limit:
            text = f"grew by {delta:,}, at an unknown rate because pasted output has no time"
            return self._about(reading, Verdict.UNKNOWN, Cause.NO_TIME, text, "grew at an unknown rate", delta=delta)
        # A link that has just started logs a few errors while it trains.
        shortest = _HOUR if may_have_survived or key in self._increments.from_zero else _SHORTEST_WINDOW
        rate = delta * _HOUR / max(seconds or 0, shortest)
        if rate <= limit:
            return None
        text, summary = _grew(delta, seconds, rate, limit), f"grew past its limit of {amount(limit)} an hour"
        return self._about(reading, Verdict.FAIL, cause, text, summary, delta=delta, per_hour=rate, limit=limit)

    def _tolerated(self, readings: dict[Key, Reading]) -> Iterator[Result]:
        grown, unmoved, ageless = {}, {}, {}
        for key, reading in readings.items():
            if self.deltas.get(key):
                grown[reading.name] = self.deltas[key]
            elif key not in self.deltas:
                ageless[reading.name] = reading.value
            elif not self._is_settled(reading):
                unmoved[reading.name] = reading.value
        if grown:
            opening = "errors grew, within their limits: "
            text = opening + listed(f"{name} +{delta:,}" for name, delta in grown.items()) + "."
            values = {reading.name: reading.value for reading in readings.values() if reading.name in grown}
            yield self._result(Verdict.WARN, Cause.GROWING, text, opening + listed(grown), SomeCounters(values, grown))
        if unmoved:
            yield self._old_errors("old errors that have not moved: ", unmoved)
        if ageless:
            yield self._old_errors("errors of unknown age: ", ageless)

    def _is_settled(self, reading: Reading) -> bool:
        earlier = self.growth.before.folders.get(reading.folder)
        return earlier is not None and (reading.value or 0) <= earlier.settled_part(reading.name)

    def _old_errors(self, opening: str, values: dict[str, int | None]) -> Result:
        text = opening + listed(f"{name} {value:,}" for name, value in values.items()) + "."
        if self.past is None:
            text += " A baseline would show whether they still grow."
        return self._result(Verdict.WARN, Cause.OLD_ERRORS, text, opening + listed(values), SomeCounters(values))

    def _uncompared(self, values: dict[str, int | None]) -> Iterator[Result]:
        if values:
            opening = "growth is not judged, since the baseline has no comparable reading of "
            text = opening + listed(f"{name} (now {value:,})" for name, value in values.items()) + "."
            yield self._result(Verdict.WARN, Cause.NO_BASELINE, text, opening + listed(values), SomeCounters(values))

    def _unreadable(self) -> Iterator[Result]:
        unsupported, errors = {}, {}
        for reading in self.readings.values():
            if reading.error == "unsupported" and self._is_judged(reading):
                unsupported[reading.path] = reading.error
            elif reading.error and self._is_judged(reading):
                errors[reading.path] = reading.error
        for reading in filter(self._is_judged, self._increments.lost):
            errors[reading.path] = "gone since the baseline"
        if unsupported:
            text = f"the device does not support {counted(len(unsupported), 'error counter')}: its files say N/A."
            yield self._result(Verdict.SKIP, Cause.UNSUPPORTED, text, None, SomeCounters(unreadable=unsupported))
        if errors:
            reasons = ", ".join(sorted(set(errors.values())))
            names = listed(path.partition("/")[2] for path in errors)
            text = f"{counted(len(errors), 'counter')} cannot be read ({reasons}), so errors may go unseen: {names}."
            yield self._result(Verdict.UNKNOWN, Cause.UNREADABLE, text, None, SomeCounters(unreadable=errors))

    def _unknown_counters(self) -> Iterator[Result]:
        unknown = [
            (reading, self.deltas.get(key))
            for key, reading in self.readings.items()
            if reading.counter is None and not self._rules.mentions(reading.name)
        ]
        if unknown:
            values = SomeCounters({reading.path: reading.value for reading, _ in unknown})
            unknown.sort(key=lambda pair: (not pair[1], not pair[0].value))
            summary = f"the catalogue does not know {counted(len(unknown), 'counter')}"
            figures = listed(_figure(*pair) for pair in unknown)
            text = f"{summary}: {figures}. To judge one, give it a limit in a policy."
            yield self.subject.result("catalogue", Verdict.WARN, Cause.UNKNOWN_COUNTER, text, summary, values)

    def _falls(self) -> Iterator[Result]:
        if names := [reading.name for reading in self._increments.reset]:
            summary = "counters were reset since the baseline, perhaps by another monitor, so growth is a lower bound"
            text, fact = f"{summary}: {listed(names)}.", SomeCounters(counters=names)
            yield self.subject.result("baseline", Verdict.WARN, Cause.RESET, text, summary, fact)
        if names := [reading.name for reading in self._increments.wrapped]:
            text = f"{listed(names)} wrapped since the baseline; growth is counted across one wrap."
            yield self.subject.result("baseline", Verdict.PASS, Cause.WRAP, text, None, SomeCounters(counters=names))

    def _survivors(self) -> Iterator[Result]:
        values = {}
        for key in sorted(self._increments.survivors):
            if self.readings[key].value != self.deltas[key]:
                values[self.readings[key].name] = self.readings[key].value
        if values:
            summary = "errors may have survived the restart in the card, so only their rise is judged"
            text = f"{summary}: " + listed(f"{name} (now {value:,})" for name, value in values.items()) + "."
            yield self.subject.result("baseline", Verdict.WARN, Cause.SURVIVED, text, summary, SomeCounters(values))


def check_counters(
    subject: Subject, now: Counters, before: Counters | None, rules: HostRules, past: Past | None
) -> CounterCheck:
    """Growth is judged only where the baseline read the same card."""
    if before is None or past is None or past.swapped:
        return CounterCheck(subject, Growth(Counters(now.driver, {}), now), rules, None)
    return CounterCheck(subject, Growth(before, now, restarted=past.restarted), rules, past)


def _counts_flaps(reading: Reading) -> bool:
    return reading.counter is not None and reading.counter.category == "flap"


def _grew(delta: int, seconds: float | None, rate: float, limit: float) -> str:
    text = f"grew by {delta:,}"
    if seconds is not None:
        text += f" in {duration(seconds)}"
    if limit:
        return f"{text}: {amount(rate)} an hour, above its limit of {amount(limit)}"
    return f"{text} and may not grow at all"


def _figure(reading: Reading, delta: int | None) -> str:
    text = f"{reading.name} {reading.error or format(reading.value, ',')}"
    return f"{text} (+{delta:,})" if delta else text
