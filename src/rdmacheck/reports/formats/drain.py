"""The failed hosts as a Slurm host list."""

import re

from rdmacheck.reports.report import Report
from rdmacheck.results import Verdict, hosts_with
from rdmacheck.results.facts import Unproven
from rdmacheck.support import hostlist
from rdmacheck.support.text import counted

#: Any other name could stand for other nodes, or mean something to the shell.
_NODE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")


def write(report: Report) -> str:
    names = hostlist.fold(filter(_NODE_NAME.fullmatch, _convicted(report)), suffixes=False)
    return names and names + "\n"


def _convicted(report: Report) -> set[str]:
    """Provisioning fails as readily over a wrong variable as over a bad host."""
    if report.kind == "provision":
        return set()
    return hosts_with(Verdict.FAIL, (result for result in report.results if result.fact(Unproven) is None))


def caveats(report: Report) -> list[str]:
    failed = _convicted(report)
    unproven = hosts_with(Verdict.FAIL, report.results) - failed
    unknown = hosts_with(Verdict.UNKNOWN, report.results) - failed
    unfit = {host for host in failed if not _NODE_NAME.fullmatch(host)}
    emulated = failed.intersection(result.host for result in report.results if result.emulated)
    remarks = (
        (unknown, "Not listed, because their state is unknown"),
        (unproven, "Failed, but not listed because nothing proves that the fault is theirs"),
        (unfit, "Failed, but not listed because Slurm cannot have such a node name"),
        (emulated, "These have emulated devices"),
    )
    notes = [f"{remark}: {hostlist.fold(hosts)}" for hosts, remark in remarks if hosts]
    if hostless := sum(result.verdict is Verdict.FAIL and result.host is None for result in report.results):
        notes.append(f"No host is to blame for {counted(hostless, 'failure')}; another format shows what is")
    return notes
