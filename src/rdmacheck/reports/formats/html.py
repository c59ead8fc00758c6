"""One page for people, with no script and nothing fetched."""

import base64
import hashlib
from collections import defaultdict
from importlib.metadata import version

from markupsafe import Markup

from rdmacheck.evidence.ports import ports_of
from rdmacheck.reports.page import drawing, grid, ledger, matrix, rates, subnet
from rdmacheck.reports.page.findings import overview
from rdmacheck.reports.report import Report, parse_time
from rdmacheck.reports.templating import render
from rdmacheck.support import hostlist


def write(report: Report) -> str:
    chart = report.job and rates.chart_of(report.job.record.spans)
    style, shown = render("report.css") + (render("rates.css") if chart else ""), overview(report)
    finished = parse_time(report.run.finished) if report.run else None
    return render(
        "report.html.j2",
        **shown,
        seconds=round((finished - report.started).total_seconds()) if finished and report.started else None,
        version=version("rdmacheck"),
        style=Markup(style),
        style_hash=Markup(base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()),
        drawing=subnet.drawing_of(report.sweep) if report.sweep else drawing.drawing_of(report),
        cable_counts=report.sweep and subnet.cable_counts(report.sweep),
        matrices=matrix.matrices_of(report),
        ledger=ledger.ledger_of(report),
        parts=ledger.PARTS,
        most_rows=ledger.MOST_ROWS,
        grids=grid.grids_of(report),
        chart=chart,
        ports=_kinds_of_port(report),
        troubled=list(dict.fromkeys(host for run in reversed(shown["trend"].runs) for host in run.faults)),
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
