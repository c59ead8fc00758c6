"""Metrics for node_exporter's textfile collector. A figure that is not known has no sample."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from rdmacheck.account.figures import JobFigures
from rdmacheck.audit.facts import OneCounter, Traffic
from rdmacheck.reports.report import Report
from rdmacheck.results import Result, Verdict, overall
from rdmacheck.support.text import printable

_STATES = (Verdict.FAIL, Verdict.UNKNOWN, Verdict.WARN, Verdict.PASS)

Sample = tuple[Mapping[str, object], object]


def write(report: Report) -> str:
    kind, results = report.kind, report.results
    families: list[tuple[str, str, str, Iterable[Sample]]] = [
        (f"{kind}_verdict", "gauge", f"1 for the verdict of the whole {kind}.", _states(results)),
        ("snapshot_timestamp_seconds", "gauge", "When the snapshot was taken.", _time(_taken(report))),
        ("host_verdict", "gauge", "1 for the verdict of the host.", _host_states(report)),
        ("findings", "gauge", "Findings that are not a pass.", _findings(results)),
        ("port_transmit_bytes_total", "counter", "Bytes that the port has sent.", _bytes(results, "tx_bytes")),
        ("port_receive_bytes_total", "counter", "Bytes that the port has received.", _bytes(results, "rx_bytes")),
    ]
    if report.job:
        families += _job_families(report.job.figures)
    source = None
    if kind != "audit":
        # The collector refuses two files with the same series, and a site may keep an audit's beside this one.
        source = kind
        families.append(("run_timestamp_seconds", "gauge", "When the run started.", _time(report.started)))
    lines = []
    for name, metric_type, description, samples in families:
        lines += [f"# HELP rdmacheck_{name} {description}", f"# TYPE rdmacheck_{name} {metric_type}"]
        lines += [f"rdmacheck_{name}{_labels({**labels, 'source': source})} {value}" for labels, value in samples]
    return "\n".join(lines) + "\n"


def _job_families(figures: JobFigures) -> Iterator[tuple[str, str, str, Iterable[Sample]]]:
    ports = [({"host": port.host, "device": port.device, "port": port.port}, port) for port in figures.ports]
    hosts = [({"host": name}, host) for name, host in figures.hosts.items()]
    for name, description, parts, figure in (
        ("job_transmit_bytes", "Bytes that the port sent during the job.", ports, "tx_bytes"),
        ("job_receive_bytes", "Bytes that the port received during the job.", ports, "rx_bytes"),
        ("job_resends", "The port's highest count of resends during the job.", ports, "resends"),
        ("job_ip_transmit_bytes", "Bytes of ordinary IP that the host sent during the job.", hosts, "ip_tx_bytes"),
    ):
        samples = ((labels, getattr(part, figure)) for labels, part in parts)
        yield name, "gauge", description, [sample for sample in samples if sample[1] is not None]


def _labels(labels: Mapping[str, object]) -> str:
    pairs = ",".join(f'{key}="{_quoted(text)}"' for key, text in labels.items() if text is not None)
    return pairs and f"{{{pairs}}}"


def _quoted(value: object) -> str:
    return printable(value).replace("\\", "\\\\").replace('"', '\\"')


def _taken(report: Report) -> datetime | None:
    return report.snapshot.time if report.snapshot else None


def _time(time: datetime | None) -> list[Sample]:
    return [({}, f"{time.timestamp():.0f}")] if time else []


def _where(result: Result) -> dict[str, object]:
    return {"host": result.host, "device": result.device, "port": result.port, "emulated": result.emulated}


def _states(results: list[Result], **labels: object) -> list[Sample]:
    verdict = overall(results)
    return [({**labels, "verdict": state}, int(state is verdict)) for state in _STATES]


def _host_states(report: Report) -> Iterator[Sample]:
    for host, results in report.results_by_host.items():
        yield from _states(results, host=host, emulated=next(filter(None, (each.emulated for each in results)), None))


def _findings(results: list[Result]) -> list[Sample]:
    counts: Counter[tuple[tuple[str, object], ...]] = Counter()
    for result in results:
        if result.verdict.is_problem:
            one = result.fact(OneCounter)
            what = {"check": result.check, "verdict": result.verdict, "cause": result.cause}
            fabric = {"switch": result.switch, "link": result.link and ",".join(result.link)}
            counts[*_where(result).items(), *fabric.items(), *what.items(), ("counter", one and one.counter)] += 1
    return [(dict(labels), count) for labels, count in counts.items()]


def _bytes(results: list[Result], figure: str) -> Iterator[Sample]:
    for result in results:
        if (traffic := result.fact(Traffic)) and getattr(traffic, figure) is not None:
            yield _where(result), getattr(traffic, figure)
