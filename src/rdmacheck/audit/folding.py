"""Fold equal findings over ranges of hosts and devices, so that a fleet's audit fits on a screen."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from rdmacheck.audit.place import describe_place
from rdmacheck.results import Result, Verdict, worst_first
from rdmacheck.support import hostlist
from rdmacheck.support.text import counted, printable

#: Characters. Past this, the places that are fine are counted and not listed.
_LONGEST_GOOD_NEWS = 80


def _text(result: Result) -> str:
    return result.message.removeprefix(describe_place(result.host, result.device, result.port) + ": ")


def _devices(results: list[Result]) -> str:
    by_port: dict[int | None, list[str]] = defaultdict(list)
    for result in results:
        if result.device is not None:
            by_port[result.port].append(result.device)
    return " and".join(describe_place(None, hostlist.fold(names), port) for port, names in by_port.items())


def _size(result: Result) -> float:
    details = result.details
    size: float = details.get("delta") or details.get("value") or sum(details.get("deltas", {}).values())
    return size or sum(value or 0 for value in details.get("values", {}).values())


def _merge(results: list[Result]) -> Result:
    if len(results) == 1:
        return results[0]
    by_host: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        by_host[result.host or ""].append(result)
    hosts_by_devices: dict[str, list[str]] = defaultdict(list)
    for host, its_results in by_host.items():
        hosts_by_devices[_devices(its_results)].append(host)
    where = "; ".join(hostlist.fold(hosts) + devices for devices, hosts in hosts_by_devices.items())
    worst = max(results, key=_size)
    if worst.verdict in (Verdict.PASS, Verdict.SKIP) and len(where) > _LONGEST_GOOD_NEWS:
        where = f"{counted(len(results), 'port')} of " * (worst.port is not None) + counted(len(by_host), "host")
    text = _text(worst)
    if any(_text(result) != text for result in results):
        example = "" if worst.verdict is Verdict.PASS else f" {'Worst' if _size(worst) else 'First'}: {worst.message}"
        text = f"{worst.details['summary']}.{example}"
    return replace(worst, message=f"{where}: {text}", host=None, device=None, port=None, details={})


def fold(results: Iterable[Result]) -> list[Result]:
    """One result for each kind of finding, worst first. Where figures differ, the worst case is quoted."""
    kinds: dict[object, list[Result]] = defaultdict(list)
    for result in worst_first(results):
        gist = result.details.get("summary") or _text(result)
        kinds[result.verdict, result.check, result.cause, result.emulated, gist].append(result)
    return [_merge(group) for group in kinds.values()]


def describe(results: Iterable[Result]) -> list[str]:
    """The folded findings as plain lines."""
    return [printable(f"{r.verdict.upper()} {r.check} {r.message}{r.emulation_note}") for r in fold(results)]
