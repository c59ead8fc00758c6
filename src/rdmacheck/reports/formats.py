"""A report as JSON, KTAP, JUnit, Markdown or HTML."""

import base64
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import msgspec
from markupsafe import Markup

from rdmacheck.evidence.ports import ports_of
from rdmacheck.reports import grid, ledger, matrix
from rdmacheck.reports.findings import MOST_FINDINGS, findings_of, headline
from rdmacheck.reports.ktap import render_ktap, stable_name
from rdmacheck.reports.report import PROBLEMS, Report, parse_time
from rdmacheck.reports.templating import render
from rdmacheck.reports.trend import Trend
from rdmacheck.results import Result, results_document
from rdmacheck.support import hostlist
from rdmacheck.support.text import printable


def trailer_lines(report: Report, trend: Trend) -> list[str]:
    """What follows the table in a terminal."""
    lines = [f"Note: {note}" for note in report.notes]
    if len(trend.runs) > 1:
        lines.append(f"Trend, ending with this run: {' '.join(run.verdict for run in trend.runs)}")
    return lines + [f"Missing from the trend: {reason}" for reason in trend.unreadable]


def _json(report: Report, trend: Trend) -> str:
    history = {"runs": msgspec.to_builtins(trend.runs), "unreadable": trend.unreadable, "older": trend.older}
    document = {**results_document(report.results), "notes": report.notes, "history": history}
    return json.dumps(document, indent=2) + "\n"


def _ktap(report: Report, _trend: Trend) -> str:
    return render_ktap(report.results) + "".join(f"# Note: {printable(note)}\n" for note in report.notes)


def _junit(report: Report, _trend: Trend) -> str:
    """Unknown is an error, since JUnit's readers take a skip for a pass."""
    suites: dict[str, list[tuple[str, Result]]] = defaultdict(list)
    uses: Counter[tuple[str, str]] = Counter()
    for source, results in (
        ("validation", report.validation.results),
        ("audit", report.audit and report.audit.results),
    ):
        for result in results or ():
            port = f"port {result.port}" if source == "audit" and result.port is not None else None
            name = " ".join(filter(None, (stable_name(result), port, result.details.get("counter"))))
            # CI systems merge the cases that share a name, and a failure could be lost among them.
            uses[source, name] += 1
            suites[source].append((name + (f" ({uses[source, name]})" if uses[source, name] > 1 else ""), result))
    return render("junit.xml.j2", report=report, suites=suites)


def _for_people(report: Report, trend: Trend) -> dict[str, Any]:
    finished = parse_time(report.run.finished) if report.run else None
    return {
        "report": report,
        "trend": trend,
        "headline": headline(report),
        "findings": findings_of(report, trend),
        "most_findings": MOST_FINDINGS,
        "the_rest": [result for result in report.condensed if result.verdict not in PROBLEMS],
        "seconds": round((finished - report.started).total_seconds()) if finished and report.started else None,
        "version": version("rdmacheck"),
    }


def _markdown(report: Report, trend: Trend) -> str:
    return render("report.md.j2", **_for_people(report, trend))


def _html(report: Report, trend: Trend) -> str:
    style = render("report.css")
    return render(
        "report.html.j2",
        **_for_people(report, trend),
        style=Markup(style),
        style_hash=Markup(base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()),
        matrices=matrix.matrices_of(report),
        ledger=ledger.ledger_of(report),
        parts=ledger.PARTS,
        most_rows=ledger.MOST_ROWS,
        grids=grid.grids_of(report),
        ports=_kinds_of_port(report),
        troubled=list(dict.fromkeys(host for run in reversed(trend.runs) for host in run.faults)),
    )


def _kinds_of_port(report: Report) -> list[tuple[str, tuple[object, ...]]]:
    """Each kind of port with the hosts that have it, so that an odd one stands out."""
    if report.run is None:
        return []
    kinds: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for place, port in ports_of(report.run).items():
        survey, kernel = port.survey, report.run.hosts[place.host].kernel
        kind = (f"{place.device}/{place.port}", port.driver.name, survey.emulated, survey.link.state)
        kinds[*kind, survey.link_layer, survey.active_mtu, kernel].append(place.host)
    return [(hostlist.fold(hosts), kind) for kind, hosts in kinds.items()]


RENDERERS: dict[str, Callable[[Report, Trend], str]] = {
    "json": _json,
    "ktap": _ktap,
    "junit": _junit,
    "markdown": _markdown,
    "html": _html,
}
