"""Turn what people paste into a snapshot.

    text ──> lines ──> sections ──> blocks ──> readers ──> a record for each host
             (tidied)  (a host and  (one       (tools/)
                        a command)   tool)

A line that no reader understands is skipped only if it cannot hold a fault. Any other leaves a gap in its host's
record, which an audit reports as unknown.
"""

from collections.abc import Iterable

from rdmacheck.audit.sources.pasted.blocks import split_by_tool
from rdmacheck.audit.sources.pasted.lines import lines_of
from rdmacheck.audit.sources.pasted.record import Paste
from rdmacheck.audit.sources.pasted.sections import Budget, Section, split_by_host
from rdmacheck.audit.sources.pasted.tools import TOOLS, UNKNOWN_TOOL, is_output
from rdmacheck.errors import InputError
from rdmacheck.evidence.snapshot import Snapshot, assemble

MAX_PASTED_CHARACTERS = 16 * 2**20


def parse_pasted(text: str, source: str) -> Snapshot:
    if len(text) > MAX_PASTED_CHARACTERS:
        raise InputError(f"{source}: not a snapshot, and above the limit of 16 MiB for pasted output")
    if not text.strip():
        raise InputError(f"{source}: it is empty")
    budget = Budget(source)
    budget.spend(text.count("\n"))
    sections = split_by_host(lines_of(text), is_output, budget)
    paste = Paste()
    read_sections(sections, paste)
    _require_something(paste, source)
    snapshot = assemble(paste.hosts())
    # The output does not say when it was made.
    snapshot.time = None
    return snapshot


def read_sections(sections: Iterable[Section], paste: Paste) -> None:
    """In the order of the table of tools, whatever that of the paste."""
    order = [*TOOLS, UNKNOWN_TOOL]
    blocks = [block for section in sections for block in split_by_tool(section, TOOLS, UNKNOWN_TOOL, paste)]
    for block in sorted(blocks, key=lambda block: order.index(block.tool)):
        block.tool.read(block)
    paste.check_quotations()


def _require_something(paste: Paste, source: str) -> None:
    records = paste.records.values()
    if any(record.has_something_to_judge for record in records):
        return
    gaps = [gap for record in records for gap in record.host.gaps]
    tools = ", ".join(dict.fromkeys(tool.name for tool in TOOLS))
    problem = f"it is neither a snapshot nor output that can be read, which is that of {tools}"
    raise InputError(f"{source}: {gaps[0]}. Was it cut short or rewrapped?" if gaps else f"{source}: {problem}")
