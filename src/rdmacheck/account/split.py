"""Tell RDMA from ordinary IP, where one counter counts both.

Soft-RoCE sends through its Ethernet interface, whose counters then include it; an adapter's RDMA passes them by. On
InfiniBand it is the other way round: the port's counters include IP over InfiniBand. `direction` is `tx` or `rx`.
"""

from collections import defaultdict

from rdmacheck.account.meters import MeteredHost, MeteredPort
from rdmacheck.account.tally import UNKNOWN, Tally, total

_ETHERNET_HEADER = 14
#: More than IP over InfiniBand adds to its interface's figures: a header on each packet, and a share for the packets
#: that the card cuts from large ones. Too little would let a fall-back to TCP pass for RDMA.
_IPOIB_HEADER, _IPOIB_GROWTH = 100, 1.1


def rdma_bytes(host: MeteredHost, direction: str) -> Tally:
    return total(port_rdma_bytes(host, port, direction) for port in host.ports) + host.unseen


def port_rdma_bytes(host: MeteredHost, port: MeteredPort, direction: str) -> Tally:
    counted, netdev = port.traffic(f"{direction}_bytes"), port.now.stored.netdev
    if not port.now.is_infiniband or netdev is None:
        return counted
    if not host.after.network:
        return counted - UNKNOWN
    names = [name for name, interface in host.after.network.items() if netdev in (name, interface.parent)]
    ip_bytes, ip_packets = (_moved(host, names, f"{direction}_{unit}") for unit in ("bytes", "packets"))
    return counted - ip_bytes * _IPOIB_GROWTH - ip_packets * _IPOIB_HEADER


def ip_bytes(host: MeteredHost, direction: str) -> Tally:
    by_interface = ip_bytes_by_interface(host, direction)
    return total(by_interface.values()) if by_interface else UNKNOWN


def ip_bytes_by_interface(host: MeteredHost, direction: str) -> dict[str, Tally]:
    """The members of a port's bond are taken together, as in `eth0+eth1`."""
    if host.why_unread:
        return {}
    names = {*(host.before.network or ()), *(host.after.network or ())}
    ports_above: dict[tuple[str, ...], list[MeteredPort]] = defaultdict(list)
    for port in host.ports:
        if beneath := names & port.now.interfaces.keys():
            ports_above[tuple(sorted(beneath))].append(port)
    groups = [*ports_above, *((name,) for name in names.difference(*ports_above))]
    found = {}
    for group in sorted(groups):
        # The traffic of a device that could not be measured may be among it.
        carried = _moved(host, list(group), f"{direction}_bytes") - host.unseen
        for port in ports_above[group]:
            carried = _without_rdma(carried, port, direction)
        found["+".join(group)] = carried
    return found


def _without_rdma(carried: Tally, port: MeteredPort, direction: str) -> Tally:
    can = port.now.can
    is_included = True if port.now.is_daemon else can.interface_counts_rdma
    header = max(0, _ETHERNET_HEADER - (can.ethernet_extra_bytes or 0))
    counted = port.traffic(f"{direction}_bytes")
    frames = counted + port.traffic(f"{direction}_packets") * header
    if is_included:
        return carried - frames
    if is_included is False or carried.is_below(counted.least / 2):
        return carried
    return Tally((carried - frames).least, carried.most)


def _moved(host: MeteredHost, names: list[str], figure: str) -> Tally:
    return total(_moved_on(host, name, figure) for name in names)


def _moved_on(host: MeteredHost, name: str, figure: str) -> Tally:
    before, after = (host.before.network or {}).get(name), (host.after.network or {}).get(name)
    if before is None or after is None or figure not in before.statistics or figure not in after.statistics:
        return UNKNOWN
    old, new = before.statistics[figure], after.statistics[figure]
    if host.was_rebooted or before.ifindex != after.ifindex or new < old:
        return Tally(new, None)
    return Tally.of(new - old)
