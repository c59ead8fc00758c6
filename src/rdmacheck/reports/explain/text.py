"""Answers, in words for a terminal."""

import textwrap
from collections import defaultdict

from rdmacheck.catalogue import Kind
from rdmacheck.reports.explain.answers import Answers, CauseAnswer, CounterAnswer, FigureAnswer
from rdmacheck.support.text import amount, in_brackets

_PLACES = {
    "counters": "any driver with the standard counters, in counters/",
    "interface": "any driver, on the port's Ethernet interface",
    "netdev": "any driver, in `ethtool -S`; read with --pause-counters",
    "pcie": "any driver, on a card whose PCIe link reports errors",
    "hw_counters": "any driver, in hw_counters/",
}

#: A heading, and the labelled paragraphs under it.
_Section = tuple[str, list[tuple[str, str]]]


def describe(answers: Answers, columns: int) -> str:
    sections = [*map(_cause, answers.causes), *map(_figure, answers.figures), *map(_counter, answers.counters)]
    return _lay_out(sections, columns)


def list_names(answers: Answers, columns: int) -> str:
    by_driver: dict[str, list[str]] = defaultdict(list)
    for counter in answers.counters:
        for driver in counter.drivers or ["any driver"]:
            by_driver[driver].append(counter.name)
    sections = [
        ("Causes", [("", ", ".join(cause.name for cause in answers.causes))]),
        ("Traffic, under one name on every driver", [("", ", ".join(figure.name for figure in answers.figures))]),
        ("Counters", [(driver, ", ".join(by_driver[driver])) for driver in sorted(by_driver)]),
    ]
    return _lay_out(sections, columns)


def _cause(cause: CauseAnswer) -> _Section:
    return f"{cause.name}: the cause of a finding", [("Means", cause.meaning), ("Try", cause.advice)]


def _figure(figure: FigureAnswer) -> _Section:
    direction, _, unit = figure.name.partition("_")
    verb = "sent" if direction == "tx" else "received"
    heading = f"{figure.name}: rdmacheck's name, on every driver, for the {unit} that a port has {verb}"
    return heading, list(figure.sources.items())


def _counter(counter: CounterAnswer) -> _Section:
    heading = f"{counter.name}{in_brackets(counter.perfquery_name)}: {counter.meaning}"
    return heading, [
        ("Means", " ".join(filter(None, (counter.background, counter.note)))),
        ("Drivers", _drivers(counter)),
        ("Limit", _limit(counter)),
        ("Try", counter.advice),
    ]


def _drivers(counter: CounterAnswer) -> str:
    if not counter.drivers:
        return _PLACES[counter.folder]
    where = "as an optional counter, off until it is enabled" if counter.optional else "in hw_counters/"
    return f"{', '.join(counter.drivers)}, {where}"


def _limit(counter: CounterAnswer) -> str:
    if counter.kind is not Kind.ERROR:
        return "None. An audit judges it only if a policy gives it one."
    if counter.per_hour is None:
        return "None. An audit warns if it grows, and fails only if a policy gives it one."
    growth = f"by more than {amount(counter.per_hour)} an hour" if counter.per_hour else "at all"
    at_start = f" Up to {counter.at_start} from starting the host are no finding." if counter.at_start else ""
    return f"An audit fails if it grows {growth}.{at_start}"


def _lay_out(sections: list[_Section], columns: int) -> str:
    blocks = []
    for heading, rows in sections:
        label_width = max(len(label) for label, _ in rows)
        lines = [_wrapped("", heading, columns)]
        for label, text in rows:
            lines.append(_wrapped(f"  {label:<{label_width}}  " if label else "  ", text, columns))
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def _wrapped(opening: str, text: str, columns: int) -> str:
    wrapper = textwrap.TextWrapper(columns, opening, " " * len(opening), break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(text)
