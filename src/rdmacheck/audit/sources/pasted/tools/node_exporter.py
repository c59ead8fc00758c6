"""The `node_infiniband_` metrics of Prometheus's node_exporter."""

import math
import re

from rdmacheck.audit.sources.pasted import values
from rdmacheck.audit.sources.pasted.blocks import Block, Tool
from rdmacheck.audit.sources.pasted.lines import Line
from rdmacheck.audit.sources.pasted.record import Address, Record
from rdmacheck.audit.sources.pasted.tools.wrapping import rejoined
from rdmacheck.catalogue.exporter_names import source_of
from rdmacheck.counters.readings import BYTES_PER_WORD
from rdmacheck.evidence.snapshot import Trouble

_PREFIX = "node_infiniband_"
_OWN_LINE = re.compile(r"# (?:HELP|TYPE) \w|(?:node|go|process|promhttp)_\w+(?:\{| +[-+\dN])|node_infiniband_")
_COLLECTOR_FAILED = re.compile(r'node_scrape_collector_success\{[^}]{0,400}collector="infiniband"[^}]{0,400}\} +0')
#: They are not read, but must not be passed over.
_DAMAGED_FRAMES = re.compile(r"node_ethtool_\w{0,60}(?:crc|fcs|uncorr)")
_IDENTITY = {"board_id": "board_id", "firmware_version": "firmware", "hca_type": "hca_type"}
_BYTES_PER_GIGABIT = 125_000_000


def _is_continued(row: str, text: str) -> bool:
    return row.startswith(_PREFIX) and not re.search(r"\}\s*\S", row) and not _OWN_LINE.match(text)


def _read(block: Block) -> None:
    # Imported here, since it would slow the start of every command.
    from prometheus_client.parser import text_string_to_metric_families

    for line in rejoined(block.lines, _is_continued, joint=""):
        if _COLLECTOR_FAILED.match(line.text):
            block.record.doubt(line, "node_exporter's infiniband collector failed or found nothing", Trouble.FAILED)
        elif line.text.startswith(_PREFIX):
            try:
                (family,) = text_string_to_metric_families(_as_printed(line.text))
                (sample,) = family.samples
                _store(block, sample.name.removeprefix(_PREFIX), sample.labels, sample.value, line)
            except (ValueError, LookupError, OverflowError):
                block.puzzle(line)
        elif _DAMAGED_FRAMES.match(line.text) or not _OWN_LINE.match(line.text):
            block.skip(line)


def _as_printed(text: str) -> str:
    """Without a remark, and with the space before the value, which is lost where a line was broken there."""
    series, brace, value = text.partition("}")
    return f"{series}{brace} {values.plain(value) or ''}"


def _record_for(block: Block, labels: dict[str, str]) -> Record:
    """Prometheus adds the address that it scraped."""
    instance = re.sub(r":\d+$", "", labels.get("instance", ""))
    return block.record_of(instance) if instance else block.record


def _store(block: Block, metric: str, labels: dict[str, str], value: float, line: Line) -> None:
    """Raises ValueError or LookupError for a sample that makes no sense."""
    if not 0 <= value < math.inf or not re.fullmatch(r"\d{1,9}", labels.get("port", "1"), re.ASCII):
        raise ValueError(value)
    record, address = _record_for(block, labels), Address(labels["device"], int(labels.get("port", 1)))
    if metric == "info":
        for label, field in _IDENTITY.items():
            record.describe(address, field, labels.get(label, ""), line)
    elif metric == "state_id":
        record.describe(address, "state", values.STATES[int(value)], line)
    elif metric == "physical_state_id":
        record.describe(address, "phys_state", values.PHYSICAL_STATES[int(value)], line)
    elif metric == "rate_bytes_per_second":
        record.describe(address, "rate", f"{value / _BYTES_PER_GIGABIT:f}", line)
    elif metric != "lifespan_seconds":
        folder, name = source_of(metric)
        # The exporter has multiplied the words of sysfs, and its floats round the largest count up.
        raw = int(value) // BYTES_PER_WORD if "_data" in name else int(value)
        record.count_on_port(address, folder, name, str(min(raw, values.LARGEST_COUNT)), line)


TOOL = Tool("node_exporter", _read, _OWN_LINE.match)
