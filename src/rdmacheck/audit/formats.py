"""An audit's results as CSV, as a Prometheus textfile, and as a list of hosts to drain."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from rdmacheck.results import Result, Verdict, overall, worst_first
from rdmacheck.support import hostlist
from rdmacheck.support.text import printable

_COLUMNS = ("verdict", "check", "host", "device", "port", "cause", "emulated", "counter", "value", "delta", "message")
_NODE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")
_STATES = (Verdict.FAIL, Verdict.UNKNOWN, Verdict.WARN, Verdict.PASS)

Sample = tuple[Mapping[str, object], object]


def _cell(value: object) -> str:
    text = "" if value is None else printable(value)
    # A spreadsheet would run it as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def to_csv(results: Iterable[Result]) -> str:
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(_COLUMNS)
    for result in worst_first(results):
        fields = result.details | result.to_json() | {"message": result.message + result.emulation_note}
        writer.writerow(_cell(fields.get(column)) for column in _COLUMNS)
    return output.getvalue()


def _label(value: object) -> str:
    return printable(value).replace("\\", "\\\\").replace('"', '\\"')


def _family(name: str, kind: str, description: str, samples: Iterable[Sample]) -> Iterator[str]:
    yield f"# HELP rdmacheck_{name} {description}\n# TYPE rdmacheck_{name} {kind}\n"
    for labels, value in samples:
        pairs = ",".join(f'{key}="{_label(text)}"' for key, text in labels.items() if text is not None)
        yield f"rdmacheck_{name}{pairs and '{' + pairs + '}'} {value}\n"


def _where(result: Result) -> dict[str, object]:
    return {"host": result.host, "device": result.device, "port": result.port, "emulated": result.emulated}


def _states(results: Sequence[Result], **labels: object) -> list[Sample]:
    verdict = overall(results)
    return [({**labels, "verdict": state}, int(state is verdict)) for state in _STATES]


def _host_states(results: Sequence[Result]) -> Iterator[Sample]:
    by_host: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        if result.host is not None and result.verdict is not Verdict.SKIP:
            by_host[result.host].append(result)
    for host, its_results in by_host.items():
        yield from _states(its_results, host=host, emulated=next(filter(None, (r.emulated for r in its_results)), None))


def _findings(results: Sequence[Result]) -> Iterator[Sample]:
    counts = Counter(
        (
            *_where(result).items(),
            ("check", result.check),
            ("verdict", result.verdict),
            ("cause", result.cause),
            ("counter", result.details.get("counter")),
        )
        for result in results
        if result.verdict not in (Verdict.PASS, Verdict.SKIP)
    )
    return ((dict(labels), count) for labels, count in counts.items())


def _bytes(results: Sequence[Result], figure: str) -> Iterator[Sample]:
    return ((_where(result), result.details[figure]) for result in results if result.details.get(figure) is not None)


def to_prometheus(results: Sequence[Result], taken: datetime | None = None) -> str:
    """For node_exporter's textfile collector. A figure that is not known has no sample."""
    times: list[Sample] = [({}, f"{taken.timestamp():.0f}")] if taken else []
    families: list[tuple[str, str, str, Iterable[Sample]]] = [
        ("audit_verdict", "gauge", "1 for the verdict of the whole audit.", _states(results)),
        ("snapshot_timestamp_seconds", "gauge", "When the snapshot was taken.", times),
        ("host_verdict", "gauge", "1 for the verdict of the host.", _host_states(results)),
        ("findings", "gauge", "Findings that are not a pass.", _findings(results)),
        ("port_transmit_bytes_total", "counter", "Bytes that the port has sent.", _bytes(results, "tx_bytes")),
        ("port_receive_bytes_total", "counter", "Bytes that the port has received.", _bytes(results, "rx_bytes")),
    ]
    return "".join(line for family in families for line in _family(*family))


def to_drain_list(results: Sequence[Result]) -> tuple[str, list[str]]:
    """The failed hosts as a Slurm host list, and notes on what such a list cannot say."""
    failed = {result.host for result in results if result.host and result.verdict is Verdict.FAIL}
    unknown = {result.host for result in results if result.host and result.verdict is Verdict.UNKNOWN} - failed
    emulated = {result.host for result in results if result.host in failed and result.host and result.emulated}
    # Such a name could stand for other nodes, or mean something to the shell.
    unfit = {host for host in failed if not _NODE_NAME.fullmatch(host)}
    remarks = (
        (unknown, "Not listed, because their state is unknown"),
        (unfit, "Failed, but not listed because Slurm cannot have such a node name"),
        (emulated, "These have emulated devices"),
    )
    notes = [f"{remark}: {hostlist.fold(hosts)}" for hosts, remark in remarks if hosts]
    names = hostlist.fold(failed - unfit, suffixes=False)
    return names and names + "\n", notes
