"""Judge what only pasted output has: gaps, a scan's summary, a firmware's complaints, and nodes that are no hosts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from rdmacheck.audit.card import AuditedPort
from rdmacheck.audit.facts import Remark, Subject
from rdmacheck.evidence.snapshot import ErrorScan, Gap, Host, Trouble
from rdmacheck.results import Cause, HostPlace, Result, Verdict
from rdmacheck.results.place import SwitchPlace
from rdmacheck.support.text import counted

_MOST_GAPS = 5


def check_paste(name: str, host: Host) -> Iterator[Result]:
    subject = Subject(HostPlace(name))
    for gap in host.gaps[:_MOST_GAPS]:
        yield _unread(subject, gap, f"{gap}.")
    if more := host.gaps[_MOST_GAPS:]:
        yield _unread(subject, more[0], f"and {counted(len(more), 'more line')}, from {more[0].place} on.")
    if host.error_scan:
        yield subject.result("errors", Verdict.PASS, None, _scanned(host.error_scan))


def _unread(subject: Subject, gap: Gap, text: str) -> Result:
    if gap.trouble is Trouble.FAILED:
        cause, advice = Cause.UNREADABLE, "Find why, and paste the output again."
    elif gap.trouble is Trouble.AT_ODDS:
        cause, advice = Cause.NOT_UNDERSTOOD, "To compare two samples, give one as --baseline."
    else:
        cause, advice = Cause.NOT_UNDERSTOOD, "If it was cut short or rewrapped, paste it as it was printed."
    return subject.result("input", Verdict.UNKNOWN, cause, f"{text} {advice}")


def _scanned(scan: ErrorScan) -> str:
    text = f"ibqueryerrors found no error on {counted(scan.quiet_ports, 'port')}"
    if scan.thresholds:
        text += f" above the thresholds {scan.thresholds}"
    return f"{text}; it did not look at {scan.suppressed}." if scan.suppressed else f"{text}."


def check_signal(port: AuditedPort) -> Iterator[Result]:
    if port.stored.complaints:
        text = f"mlxlink's {', and its '.join(dict.fromkeys(port.stored.complaints))}."
        yield port.subject.result("link", Verdict.WARN, Cause.BAD_SIGNAL, text)


class _OnNode(Remark, frozen=True):
    """The node and port of a finding whose place is no host."""

    node: HostPlace

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "node": self.node.host, "node_port": self.node.port}

    def topic(self, result: Result) -> str:
        return str(self.node)

    def summarise(self, group: list[Result]) -> str:
        return super().summarise([replace(each, place=_foldable(each.require(_OnNode).node)) for each in group])


def _foldable(node: HostPlace) -> HostPlace:
    """Names of devices are folded into ranges, and numbers of ports are not."""
    return node if node.port is None else HostPlace(node.host, f"port{node.port}")


def off_the_hosts(finding: Result, host: Host) -> Result:
    """A switch, or an adapter whose host is not known, must never reach a list of hosts to drain."""
    if not host.role or not isinstance(finding.place, HostPlace):
        return finding
    remark = finding.require(Remark)
    place = SwitchPlace(finding.place.host) if host.role == "switch" else None
    return replace(finding, place=place, facts=(*finding.facts, _OnNode(remark.text, remark.summary, finding.place)))
