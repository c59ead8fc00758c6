"""What a listing lacks, in words. Every format gives these: the table beneath itself, the others on standard error."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from rdmacheck.audit.listing import Listing
from rdmacheck.reports.listing.places import Part, fold_places, part_of
from rdmacheck.support import hostlist
from rdmacheck.support.text import listed

_MOST_UNRANKED = 10


def notices(listing: Listing) -> list[str]:
    return [*_unread(listing), *_no_devices(listing), *_unranked(listing), *unmatched(listing)]


def unmatched(listing: Listing) -> Iterator[str]:
    for pattern, near in listing.unmatched.items():
        advice = f"near names: {', '.join(near)}" if near else "--name '*' lists those that there are"
        yield f"no counter that was read matches '{pattern:.100}'; {advice}"


def _unread(listing: Listing) -> Iterator[str]:
    by_reason: dict[str, list[tuple[str, Part]]] = defaultdict(list)
    for each in listing.unread:
        by_reason[each.reason].append((each.host, part_of(each.device, each.port)))
    for reason, places in by_reason.items():
        yield f"{_places(places)}: {reason}"


def _no_devices(listing: Listing) -> Iterator[str]:
    if listing.hosts_without_devices:
        yield f"{hostlist.fold(listing.hosts_without_devices)}: no RDMA device was read"


def _unranked(listing: Listing) -> Iterator[str]:
    groups: dict[tuple[str, str], list[tuple[str, Part]]] = defaultdict(list)
    for row in listing.unranked or ():
        groups[row.name, row.state or ""].append((row.host, part_of(row.device, row.port)))
    if groups:
        each = (f"{name} of {_places(places)} ({state})" for (name, state), places in groups.items())
        yield f"not ranked, for lack of a number: {listed(each, _MOST_UNRANKED)}"


def _places(places: Iterable[tuple[str, Part]]) -> str:
    return ", ".join(f"{hosts} {ports}".rstrip() for hosts, ports in fold_places(places))
