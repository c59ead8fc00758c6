"""JUnit XML. Unknown is an error, since JUnit's readers take a skip for a pass."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from rdmacheck.audit.facts import OneCounter
from rdmacheck.reports.formats.ktap import stable_name
from rdmacheck.reports.report import Report, Source
from rdmacheck.reports.templating import render_in_pieces
from rdmacheck.results import Result
from rdmacheck.results.facts import Duration, Symptom, symptoms_of


class _Case(NamedTuple):
    name: str
    result: Result
    seconds: float
    symptoms: list[Symptom]


def write(report: Report) -> str:
    return "".join(pieces(report))


def pieces(report: Report) -> Iterator[str]:
    suites = {source: list(_cases(source, results)) for source, results in report.parts.items() if results}
    return render_in_pieces("junit.xml.j2", report=report, suites=suites)


def _cases(source: Source, results: list[Result]) -> Iterator[_Case]:
    uses: Counter[str] = Counter()
    for result in results:
        name = stable_name(result)
        if source == "audit" and result.port is not None:
            name += f" port {result.port}"
        if one := result.fact(OneCounter):
            name += f" {one.counter}"
        # CI systems merge the cases that share a name, and a failure could be lost among them.
        uses[name] += 1
        if uses[name] > 1:
            name += f" ({uses[name]})"
        yield _Case(name, result, (result.fact(Duration) or Duration(0)).seconds, symptoms_of(result))
