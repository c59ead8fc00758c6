"""Find the best port to try a suspect against, without weighing the whole rail for each suspect."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Collection

from rdmacheck.counters.port import PortId
from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.topology.rails import Rail

#: What speaks against a port: that which weighs more than being in another subnet, and that which weighs less.
Doubt = tuple[tuple[int, ...], tuple[int, ...]]
#: With how often it has been chosen, and its place on the rail.
_Rank = tuple[Doubt, int, int]


class Partners:
    def __init__(self, rail: Rail, ip: int, doubt: Callable[[SurveyedPort], Doubt], uses: Counter[PortId]) -> None:
        """`choose` adds to `uses`. The doubt in a port may grow with its uses, but never shrink."""
        self._rail, self._ip, self._doubt, self._uses = rail, ip, doubt, uses
        #: Heaps.
        self._all = sorted(map(self._rank, range(len(rail))))
        self._by_subnet: dict[str | None, list[_Rank]] = defaultdict(list)
        for rank in self._all:
            self._by_subnet[rail[rank[-1]].subnet(ip)].append(rank)

    def choose(self, suspect: SurveyedPort, last_resorts: Collection[PortId] = ()) -> SurveyedPort:
        """The port of least doubt, or else the suspect itself."""
        subnet = suspect.subnet(self._ip)

        def weight(rank: _Rank) -> tuple[object, ...]:
            (graver, lighter), uses, place = rank
            # Within one subnet no uplink can take the blame.
            is_far = self._rail[place].subnet(self._ip) != subnet
            return self._rail[place].id in last_resorts, graver, is_far, lighter, uses, place

        shunned = {suspect.id, *last_resorts}
        ranks = self._leading(self._all, shunned) + self._leading(self._by_subnet[subnet], shunned)
        others = [rank for rank in ranks if self._rail[rank[-1]] is not suspect]
        partner = self._rail[min(others, key=weight)[-1]] if others else suspect
        self._uses[partner.id] += 1
        return partner

    def _rank(self, place: int) -> _Rank:
        port = self._rail[place]
        return self._doubt(port), self._uses[port.id], place

    def _leading(self, heap: list[_Rank], shunned: set[PortId]) -> list[_Rank]:
        """The best of a heap, down to the first that is not shunned."""
        leading: list[_Rank] = []
        while heap and (not leading or self._rail[leading[-1][-1]].id in shunned):
            current = self._rank(heap[0][-1])
            if current == heap[0]:
                leading.append(heapq.heappop(heap))
            else:
                heapq.heapreplace(heap, current)
        for rank in leading:
            heapq.heappush(heap, rank)
        return leading
