"""Shorten results for people: every problem keeps its row, and passes of one kind share one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rdmacheck.checks.case import named
from rdmacheck.checks.multicast import SELF_DELIVERY
from rdmacheck.results import Result, Verdict, worst_first
from rdmacheck.support.text import counted, printable

#: With more pairs than this, a row for each would bury the findings.
_MOST_PAIR_ROWS = 12


def condense(results: Sequence[Result]) -> list[Result]:
    passes = [result for result in results if result.verdict is Verdict.PASS]
    by_pair = len({_pair(result) for result in passes if result.check == "accounting"}) <= _MOST_PAIR_ROWS
    groups: dict[object, list[Result]] = defaultdict(list)
    for index, result in enumerate(results):
        groups[_group_of(result, by_pair) or index].append(result)
    return worst_first(group[0] if len(group) == 1 else _merge(group) for group in groups.values())


def result_lines(results: Iterable[Result]) -> list[str]:
    return [
        printable(
            f"{result.verdict.upper()} {result.check}: {result.message}"
            + (f" [{result.cause}]" if result.cause else "")
            + result.emulation_note
        )
        for result in results
    ]


def _pair(result: Result) -> str:
    return f"{result.details.get('from')} -> {result.details.get('to')}"


def _group_of(result: Result, by_pair: bool) -> object:
    details = result.details
    if "omitted" in details:
        return result.check, result.verdict, details["omitted"], result.emulated
    if result.verdict is not Verdict.PASS:
        return None
    if result.check == "accounting":
        return result.check, by_pair and _pair(result), details["rule"], _counted_in(result), result.emulated
    if result.check == "multicast":
        return result.check, details["group"], details["behaviour"], result.emulated
    if result.check == "pma":
        return result.check, details["rule"], tuple(details["notes"]), result.emulated
    return None


def _counted_in(result: Result) -> str:
    """Where a transfer's byte counts came from: `counters`, `nftables`, or nowhere."""
    sources = {side["tx_bytes"] for side in result.details["sources"].values()}
    return "" if None in sources else "nftables" if "nftables" in sources else "counters"


def _merge(group: list[Result]) -> Result:
    first = group[0]
    if "omitted" in first.details:
        message = f"{named(host for each in group for host in each.details['hosts'])}: {first.details['omitted']}."
    else:
        message = {"accounting": _accounting, "multicast": _multicast, "pma": _pma}[first.check](group)
    return replace(first, message=message, details={})


def _accounting(group: list[Result]) -> str:
    pairs = {_pair(result) for result in group}
    where = _pair(group[0]) if len(pairs) == 1 else counted(len(pairs), "pair")
    opening = f"{where}: {counted(len(group), 'workload')}"
    parts = {name: sum(result.details["breakdown"][name] for result in group) for name in group[0].details["breakdown"]}
    if group[0].details["rule"] == "bounded":
        return f"{opening}, {parts['payload']:,} bytes of payload, all verified; counters lie within the bounded rule."
    packets = sum(side["packets"] for result in group for side in result.details["predicted"].values())
    if not _counted_in(group[0]):
        return (
            f"{opening}, {packets:,} packets; prediction, sender and receiver agree exactly; payload verified. "
            "Bytes were not checked where a port has no byte counters."
        )
    sum_of_parts = " + ".join(f"{size:,} {name}" for name, size in parts.items())
    source = " nftables counted the bytes." if _counted_in(group[0]) == "nftables" else ""
    return (
        f"{opening}, {sum(parts.values()):,} bytes in {packets:,} packets ({sum_of_parts}); "
        f"prediction, sender and receiver agree exactly; payload verified.{source}"
    )


def _multicast(group: list[Result]) -> str:
    details = group[0].details
    cells = [cell for result in group for cell in result.details["queue_pairs"]]
    deliveries = sum(cell["copies"] for cell in cells if cell["role"] == "member")
    parts = [f"{deliveries:,} deliveries to members, each once", "none to non-members or after leaving"]
    if any(result.details["hears_itself"] is not None for result in group):
        parts.append(SELF_DELIVERY[details["behaviour"]])
    return f"{details['group']} on {named(result.host for result in group)}: {'; '.join(parts)}; counters agree."


def _pma(group: list[Result]) -> str:
    details = group[0].details
    agreement = (
        "the wire, counters/ and hw_counters agree exactly"
        if details["rule"] == "exact"
        else "the wire's answer lies between two readings of counters/"
    )
    notes = "".join(f" Note: {note}." for note in details["notes"])
    return f"{named(result.host for result in group)}: {agreement}.{notes}"
