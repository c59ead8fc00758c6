"""Give jobs that may run at the same time groups that no port or switch can take for one another."""

import ipaddress
from collections.abc import Iterable

#: By IP version, the low bits that make a group's Ethernet address. An InfiniBand MGID keeps these and more.
_LINK_BITS = {4: 23, 6: 32}
#: Ethernet addresses below this are those of the link's own protocols, which switches flood.
_FIRST_FREE = 256


class Addresses:
    """Further addresses follow the plan's own. They keep its high bits, and so its scope."""

    def __init__(self, planned: Iterable[str], rails: int) -> None:
        self._by_rail = {group: [group] for group in planned}
        #: By IP version: the low bits that are taken, each with where to look on for free ones.
        self._taken: dict[int, dict[int, int]] = {4: {}, 6: {}}
        for address in map(ipaddress.ip_address, self._by_rail):
            self._take(address.version, _low_bits(address))
        for _ in range(1, rails):
            for group, addresses in self._by_rail.items():
                addresses.append(self.spare(group))

    def of_rail(self, group: str, earlier_rails: int) -> str:
        """For a rail that shares its network with so many earlier ones."""
        return self._by_rail[group][earlier_rails]

    def spare(self, group: str) -> str:
        """One that nothing else in the run has."""
        planned = ipaddress.ip_address(group)
        taken, low, passed = self._taken[planned.version], _low_bits(planned), []
        while low in taken:
            passed.append(low)
            low = taken[low]
        # The next search skips what this one walked through.
        taken.update(dict.fromkeys(passed, low))
        self._take(planned.version, low)
        return str(planned - _low_bits(planned) + low)

    def _take(self, version: int, low: int) -> None:
        self._taken[version][low] = low + 1 if low + 1 < 1 << _LINK_BITS[version] else _FIRST_FREE


def _low_bits(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> int:
    return int(address) % (1 << _LINK_BITS[address.version])
