"""Markdown, for a ticket or a merge request."""

from rdmacheck.reports.page.findings import overview
from rdmacheck.reports.report import Report
from rdmacheck.reports.templating import render


def write(report: Report) -> str:
    return render("report.md.j2", **overview(report))
