"""What is known about a name. The fields are the keys of the JSON."""

import math
from collections import defaultdict
from difflib import get_close_matches

from msgspec import Struct
from msgspec.structs import replace

from rdmacheck.catalogue import FIGURES, Kind, drivers, standard
from rdmacheck.catalogue.index import Entry, entries, look_up, loosely
from rdmacheck.catalogue.perfquery_names import NAMES
from rdmacheck.errors import InputError
from rdmacheck.results import Cause

_LONGEST_NAME = 100
_PERFQUERY_NAMES = {name: perfquery for perfquery, name in NAMES.items()}


class CauseAnswer(Struct):
    name: str
    meaning: str
    advice: str


class CounterAnswer(Struct, kw_only=True):
    name: str
    perfquery_name: str | None
    #: Empty where any driver may have it.
    drivers: list[str]
    folder: str
    kind: Kind
    category: str
    unit: str
    meaning: str
    note: str | None
    background: str
    #: None where no growth fails an audit.
    per_hour: float | None
    at_start: int
    optional: bool
    advice: str


class FigureAnswer(Struct):
    """One of our own names for a port's traffic."""

    name: str
    #: By driver, the counters that it is first read from.
    sources: dict[str, str]


class Answers(Struct, kw_only=True):
    format: int = 1
    causes: list[CauseAnswer]
    figures: list[FigureAnswer]
    counters: list[CounterAnswer]


def everything() -> Answers:
    return Answers(causes=list(map(_cause, Cause)), figures=list(map(_figure, FIGURES)), counters=_counters(entries()))


def about(typed: str) -> Answers:
    """Drivers may give one name several meanings."""
    causes = [_cause(cause) for cause in Cause if loosely(cause) == loosely(typed).strip("[]")]
    figures = [_figure(figure) for figure in FIGURES if loosely(figure) == loosely(typed)]
    counters = _counters(look_up(typed))
    if not (causes or figures or counters):
        raise InputError(_not_found(typed[:_LONGEST_NAME]))
    return Answers(causes=causes, figures=figures, counters=counters)


def names() -> list[str]:
    """All that can be asked about, without patterns."""
    counters = (entry.name for entry in entries() if not entry.is_pattern)
    return list(dict.fromkeys([*map(str, Cause), *FIGURES, *counters, *NAMES]))


def _not_found(typed: str) -> str:
    by_spelling = {loosely(name): name for name in reversed(names())}
    wanted = loosely(typed)
    containing = [spelling for spelling in sorted(sorted(by_spelling), key=len) if wanted and wanted in spelling]
    near = list(dict.fromkeys([*containing, *get_close_matches(wanted, by_spelling, 3, 0.7)]))
    quoted = ", ".join(f"'{by_spelling[spelling]}'" for spelling in near[:6])
    hint = f"; did you mean {quoted}?" if near else "."
    return f"no counter or cause is called '{typed}'{hint} `rdmacheck explain` lists them all."


def _cause(cause: Cause) -> CauseAnswer:
    return CauseAnswer(cause.value, cause.meaning, cause.advice)


def _figure(figure: str) -> FigureAnswer:
    sources = {}
    for name, driver in drivers().items():
        if figure in driver.traffic and not driver.prefer_standard:
            sources[name] = driver.traffic[figure][0]
    return FigureAnswer(figure, {**sources, "others": standard().traffic[figure][-1]})


def _counters(found: list[Entry]) -> list[CounterAnswer]:
    """Drivers that say the same share an answer."""
    answers: dict[str, list[CounterAnswer]] = defaultdict(list)
    for entry in found:
        answer = _counter(entry)
        alike = next((each for each in answers[entry.name] if _says_the_same(each, answer)), None)
        if alike:
            alike.drivers += answer.drivers
        else:
            answers[entry.name].append(answer)
    return [answer for named in answers.values() for answer in named]


def _says_the_same(one: CounterAnswer, other: CounterAnswer) -> bool:
    return replace(one, drivers=[]) == replace(other, drivers=[])


def _counter(entry: Entry) -> CounterAnswer:
    counter = entry.counter
    return CounterAnswer(
        name=entry.name,
        perfquery_name=_PERFQUERY_NAMES.get(entry.name) if entry.folder == "counters" else None,
        drivers=[entry.driver] if entry.driver else [],
        folder=entry.folder,
        kind=counter.kind,
        category=counter.category,
        unit=counter.unit,
        meaning=counter.meaning,
        note=counter.note or None,
        background=counter.background,
        per_hour=None if counter.per_hour == math.inf else counter.per_hour,
        at_start=counter.at_start,
        optional=counter.optional,
        advice=counter.advice,
    )
