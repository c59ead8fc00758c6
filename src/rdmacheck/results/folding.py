"""Shorten results for people, by giving like results one row."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import ClassVar

from rdmacheck.results.place import HostPlace, Place
from rdmacheck.results.result import Fact, Result, worst_first
from rdmacheck.results.standing import Standing
from rdmacheck.results.verdict import Verdict
from rdmacheck.support import hostlist
from rdmacheck.support.text import counted

#: Characters. Past this, places that need no attention are counted and not listed.
_LONGEST_GOOD_NEWS = 80


class Foldable(Fact, frozen=True):
    """A fact that says which results its own may share a row with, and what that row says."""

    #: Whether results that are not passes share rows too.
    folds_problems: ClassVar[bool] = False

    def likeness(self, result: Result) -> Hashable:
        """Equal for results that may share a row, given equal verdicts, checks and causes."""
        raise NotImplementedError

    def summarise(self, group: list[Result]) -> str:
        raise NotImplementedError

    def shorten(self, result: Result) -> str:
        """What a pass says in a row of its own."""
        return result.message


def fold(results: Iterable[Result]) -> list[Result]:
    """Worst first."""
    rows: dict[Hashable, list[Result]] = defaultdict(list)
    for result in worst_first(results):
        rows[_key(result)].append(result)
    return list(map(_merge, rows.values()))


def _foldable(result: Result) -> Foldable | None:
    for fact in reversed(result.facts):
        if isinstance(fact, Foldable) and (result.verdict is Verdict.PASS or fact.folds_problems):
            return fact
    return None


def _after_its_place(result: Result) -> str | None:
    opening = f"{result.place}: "
    return result.message.removeprefix(opening) if result.host and result.message.startswith(opening) else None


def _key(result: Result) -> Hashable:
    kind = (result.verdict, result.check, result.cause, result.fact(Standing))
    if foldable := _foldable(result):
        # A finding on an emulated device must not be taken for one on hardware.
        return kind, result.verdict.is_problem and result.emulated, type(foldable), foldable.likeness(result)
    if not result.verdict.is_problem and (text := _after_its_place(result)):
        return kind, text
    return object()


def _merge(group: list[Result]) -> Result:
    first = group[0]
    foldable = _foldable(first)
    if len(group) == 1:
        return replace(first, message=foldable.shorten(first)) if foldable and first.verdict is Verdict.PASS else first
    message = foldable.summarise(group) if foldable else f"{where(group)}: {_after_its_place(first)}"
    profiles = sorted({profile for result in group for profile in result.profiles})
    facts = tuple(fact for fact in first.facts if isinstance(fact, Standing))
    return replace(first, message=message, place=None, emulated=", ".join(profiles) or None, facts=facts)


def where(group: list[Result]) -> str:
    """The places of like results, as ranges of hosts and devices."""
    places = (result.place for result in group)
    return in_ranges(places, in_full=group[0].verdict.is_problem)


def in_ranges(places: Iterable[Place | None], *, in_full: bool = False) -> str:
    """Unless `in_full`, a long list gives way to a count."""
    distinct = [place for place in dict.fromkeys(places) if isinstance(place, HostPlace)]
    by_host: dict[str, list[HostPlace]] = defaultdict(list)
    for place in distinct:
        by_host[place.host].append(place)
    hosts_by_devices: dict[str, list[str]] = defaultdict(list)
    for host, own in by_host.items():
        hosts_by_devices[_devices(own)].append(host)
    text = "; ".join(hostlist.fold(hosts) + devices for devices, hosts in hosts_by_devices.items())
    if in_full or len(text) <= _LONGEST_GOOD_NEWS:
        return text
    if distinct[0].port is None:
        return counted(len(by_host), "host")
    return f"{counted(len(distinct), 'port')} of {counted(len(by_host), 'host')}"


def _devices(places: list[HostPlace]) -> str:
    by_port: dict[int | None, list[str]] = defaultdict(list)
    for place in places:
        if place.device is not None:
            by_port[place.port].append(place.device)
    return " and".join(str(HostPlace("", hostlist.fold(names), port)) for port, names in by_port.items())
