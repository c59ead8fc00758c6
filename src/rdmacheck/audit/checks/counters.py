"""Judge the counters of one port, or those that a device keeps for all its ports."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rdmacheck.audit.checks.history import Past
from rdmacheck.audit.place import Place
from rdmacheck.audit.policy.rules import HostRules
from rdmacheck.audit.readings import Growth, Key, Reading
from rdmacheck.audit.wording import amount, duration, listed
from rdmacheck.results import Result, Verdict
from rdmacheck.support.text import counted

_HOUR = 3600
#: One error in a second is no evidence of 3,600 an hour, so a rate is taken over at least this long.
_SHORTEST_WINDOW = 60


@dataclass(slots=True)
class CounterCheck:
    """A saturated error counter fails, as does any counter past its limit. Other errors are warnings.

    An error counter that cannot be read is unknown. Congestion and traffic are judged only where a policy says so.
    """

    place: Place
    readings: dict[Key, Reading]
    rules: HostRules
    growth: Growth
    past: Past | None

    def findings(self) -> Iterator[Result]:
        tolerated: dict[Key, Reading] = {}
        uncompared: dict[str, int | None] = {}
        # By name and value, because rxe shows link_downed in two folders.
        found: dict[tuple[str, int | None], Result] = {}
        for key, reading in self.readings.items():
            if (reading.value or self.growth.deltas.get(key)) and self._is_judged(reading):
                if finding := self._saturated(reading) or self._over_maximum(reading) or self._too_fast(key, reading):
                    found.setdefault((reading.name, reading.value), finding)
                elif self.past and key not in self.growth.deltas and self._has_rate_limit(reading):
                    uncompared[reading.name] = reading.value
                elif reading.is_error and (self.growth.deltas.get(key) or reading.name not in self.rules.maximum):
                    tolerated[key] = reading
            elif reading.value and reading.counter and reading.counter.kind == "congestion" and reading.is_saturated:
                text = f"{reading.name} is saturated, so congestion can no longer be seen. Have the counter cleared."
                yield self._result(Verdict.WARN, "saturated", text, counter=reading.name)
        yield from found.values()
        yield from self._tolerated(dict(sorted(tolerated.items())))
        if uncompared:
            summary = "growth is not judged, since the baseline has no comparable reading of "
            text = summary + listed(f"{name} (now {value:,})" for name, value in uncompared.items()) + "."
            yield self._result(Verdict.WARN, "no-baseline", text, summary + listed(uncompared), values=uncompared)
        yield from self._unreadable()
        yield from self._unknown_counters()
        yield from self._falls()

    def _is_judged(self, reading: Reading) -> bool:
        return reading.is_error or self.rules.limits(reading.name)

    def _result(self, verdict: Verdict, cause: str, text: str, summary: str | None = None, **details: Any) -> Result:
        return self.place.result("errors", verdict, cause, text, summary, **details)

    def _has_rate_limit(self, reading: Reading) -> bool:
        return reading.is_error or reading.name in self.rules.per_hour

    def _about(self, reading: Reading, verdict: Verdict, cause: str, text: str, summary: str, **details: Any) -> Result:
        counter = reading.counter
        name = f"{reading.name} ({counter.meaning})" if counter else reading.name
        advice = f" {counter.advice}" if reading.is_error and counter else ""
        details |= {"counter": reading.name, "source": reading.path, "value": reading.value}
        return self._result(verdict, cause, f"{name} {text}.{advice}", f"{reading.name} {summary}", **details)

    def _saturated(self, reading: Reading) -> Result | None:
        if not reading.is_saturated:
            return None
        text = f"is saturated at {reading.value}, so it hides any further growth"
        if reading.is_error:
            return self._about(reading, Verdict.FAIL, "saturated", text, "is saturated")
        return self._over_maximum(reading) or self._about(reading, Verdict.UNKNOWN, "saturated", text, "is saturated")

    def _over_maximum(self, reading: Reading) -> Result | None:
        maximum = self.rules.maximum.get(reading.name)
        if maximum is None or (reading.value or 0) <= maximum:
            return None
        summary = f"above its limit of {maximum:,}"
        text = f"is {reading.value:,}, {summary}"
        return self._about(reading, Verdict.FAIL, "over-limit", text, f"is {summary}", limit=maximum)

    def _too_fast(self, key: Key, reading: Reading) -> Result | None:
        delta = self.growth.deltas.get(key)
        limit = self.rules.per_hour.get(reading.name, reading.counter.per_hour if reading.counter else None)
        if not delta or limit is None or self.past is None:
            return None
        is_flap = reading.counter is not None and reading.counter.category == "flap"
        # Bringing a link up may take it down once.
        if is_flap and self.past.restarted and delta == 1:
            return None
        seconds = self.past.seconds
        if seconds is None and limit:
            text = f"grew by {delta:,}, at an unknown rate because pasted output has no time"
            return self._about(reading, Verdict.UNKNOWN, "no-time", text, "grew at an unknown rate", delta=delta)
        # A link that has just started logs a few errors while it trains.
        rate = delta * _HOUR / max(seconds or 0, _HOUR if key in self.growth.restarted else _SHORTEST_WINDOW)
        if rate <= limit:
            return None
        text = f"grew by {delta:,}" + ("" if seconds is None else f" in {duration(seconds)}")
        text += f": {amount(rate)} an hour, above its limit of {amount(limit)}" if limit else " and may not grow at all"
        summary = f"grew past its limit of {amount(limit)} an hour"
        cause = "link-flap" if is_flap else "growing"
        return self._about(reading, Verdict.FAIL, cause, text, summary, delta=delta, per_hour=rate, limit=limit)

    def _tolerated(self, readings: dict[Key, Reading]) -> Iterator[Result]:
        deltas = self.growth.deltas
        if grown := {reading.name: deltas[key] for key, reading in readings.items() if deltas.get(key)}:
            text = "errors grew, within their limits: "
            figures = listed(f"{name} +{delta:,}" for name, delta in grown.items())
            yield self._result(Verdict.WARN, "growing", f"{text}{figures}.", text + listed(grown), deltas=grown)
        for is_compared, text in ((True, "old errors that have not moved: "), (False, "errors of unknown age: ")):
            values = {
                reading.name: reading.value
                for key, reading in readings.items()
                if not deltas.get(key) and (key in deltas) == is_compared
            }
            if values:
                figures = listed(f"{name} {value:,}" for name, value in values.items())
                hint = "" if self.past else " A baseline would show whether they still grow."
                summary = text + listed(values)
                yield self._result(Verdict.WARN, "old-errors", f"{text}{figures}.{hint}", summary, values=values)

    def _unreadable(self) -> Iterator[Result]:
        failed = [r for r in self.readings.values() if r.error and self._is_judged(r)]
        if unsupported := {r.path: r.error for r in failed if r.error == "unsupported"}:
            text = f"the device does not support {counted(len(unsupported), 'error counter')}: its files say N/A."
            yield self._result(Verdict.SKIP, "unsupported", text, unreadable=unsupported)
        errors = {r.path: str(r.error) for r in failed if r.error != "unsupported"}
        errors |= {r.path: "gone since the baseline" for r in self.growth.lost if self._is_judged(r)}
        if errors:
            reasons = ", ".join(sorted(set(errors.values())))
            names = listed(path.partition("/")[2] for path in errors)
            text = f"{counted(len(errors), 'counter')} cannot be read ({reasons}), so errors may go unseen: {names}."
            yield self._result(Verdict.UNKNOWN, "unreadable", text, unreadable=errors)

    def _unknown_counters(self) -> Iterator[Result]:
        unknown = {key: r for key, r in self.readings.items() if r.counter is None and not self.rules.limits(r.name)}
        if not unknown:
            return
        deltas = self.growth.deltas
        order = sorted(unknown, key=lambda key: (not deltas.get(key), not unknown[key].value))
        figures = listed(
            f"{unknown[key].name} {unknown[key].error or format(unknown[key].value, ',')}"
            + (f" (+{deltas[key]:,})" if deltas.get(key) else "")
            for key in order
        )
        summary = f"the catalogue does not know {counted(len(unknown), 'counter')}"
        text = f"{summary}: {figures}. To judge one, give it a limit in a policy."
        values = {reading.path: reading.value for reading in unknown.values()}
        yield self.place.result("catalogue", Verdict.WARN, "unknown-counter", text, summary, values=values)

    def _falls(self) -> Iterator[Result]:
        if names := [reading.name for reading in self.growth.reset]:
            summary = "counters were reset since the baseline, perhaps by another monitor, so growth is a lower bound"
            text = f"{summary}: {listed(names)}."
            yield self.place.result("baseline", Verdict.WARN, "reset", text, summary, counters=names)
        if names := [reading.name for reading in self.growth.wrapped]:
            text = f"{listed(names)} wrapped since the baseline; growth is counted across one wrap."
            yield self.place.result("baseline", Verdict.PASS, "wrap", text, counters=names)
