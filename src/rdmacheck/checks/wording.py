"""The words of findings, and of what hosts and ports show by themselves."""

from collections.abc import Iterable

from rdmacheck.counters.port import PortId
from rdmacheck.evidence.run import HostEvidence, Link, PortSurvey, SurveyedBond
from rdmacheck.results import Cause
from rdmacheck.support.text import counted, listed, named
from rdmacheck.topology.rails import Rail

_SYMPTOMS: dict[Cause | None, str] = {
    Cause.BLOCKED_PORT: "is cut off from UDP 4791",
    Cause.MTU_MISMATCH: "cannot pass large packets",
    Cause.LOSS: "loses packets",
    Cause.COUNTER_SKEW: "miscounts",
}
ADVICE: dict[Cause | None, str] = {
    Cause.LOSS: "Check its cable and switch port, and flow control.",
    Cause.COUNTER_SKEW: "Do not trust this port's counters; suspect its driver or firmware.",
    Cause.MULTICAST_DROP: "Check IGMP and MLD snooping on its switch, and its firewall.",
    Cause.MULTICAST_DUPLICATE: "Look for a loop, a mirror port or a bond that floods.",
}
RETEST_SHOWS = {
    Cause.BLOCKED_PORT: "No RoCE packet gets through, while other UDP does. "
    "Look for a firewall rule or switch ACL on UDP 4791.",
    Cause.UNDETERMINED: "No RoCE packet gets through, and no other UDP was seen to. "
    "Check that its firewall lets UDP 4791 in, then the route and the VLAN.",
    Cause.MTU_MISMATCH: "Small packets get through and large ones do not. "
    "Something on its path has a smaller MTU than the ports do.",
}
FAILS_ON_LOOPBACK = "It fails on its own loopback."
NO_SOUND_PORT = "Packets to it go missing; with no good port to retest against, their sender is not ruled out."
FAIL_ALIKE = "Several hosts fail alike. Look at the network between them."
EITHER_END = "The evidence does not say which end is at fault. Run it again with more hosts, to tell."
_IF_UNUSED = "If it is unused, name the ports that are used in rdmacheck_devices."
_LOOK_BETWEEN = "Check the switches and links that join them."
FLAPPED = "the link went down and came back during the run. Check the cable and the switch port."


def failed_retest(good: PortId) -> str:
    return f"It failed a retest against {good.host}, which works with other hosts."


def blamed(port: PortId, cause: Cause | None, reason: str, first_failure: str) -> str:
    return f"{port} {_SYMPTOMS.get(cause, 'is at fault')}. {reason} First seen in {first_failure}"


def unheard(host: str) -> str:
    return f"No host gets the multicast of {host} intact, while they do get each other's."


def both_cleared(ends: Iterable[PortId]) -> str:
    hosts = named(end.host for end in ends)
    return f"Each of {hosts} passed a retest, so the fault has gone or lies on the path between them. " + _LOOK_BETWEEN


def stands_for(results: int, cause: Cause | None, lost: int) -> str:
    if cause is Cause.LOSS and lost > 1:
        return f"In all, it spoiled {results:,} tests and {lost:,} packets were lost."
    return f"In all, it spoiled {results:,} tests."


def also_shows(causes: Iterable[Cause | None]) -> str:
    return f"It also shows {' and '.join(sorted(map(str, causes)))}."


def followed_by(message: str, sentences: list[str]) -> str:
    if sentences and not message.endswith((".", ".)")):
        message += "."
    return " ".join([message, *sentences])


def host_down(host: HostEvidence, complaint: str) -> str:
    if host.kernel:
        return f"it stopped answering during the run: {complaint}"
    return f"it cannot be reached: {complaint}"


def no_ports(host: HostEvidence) -> str:
    which = "that matches rdmacheck_devices" if host.devices_named else "at all"
    return f"it has no RDMA port {which}. Run `rdmacheck provision`, or leave the host out with --limit."


def missing_devices(host: HostEvidence) -> str:
    return f"it has no {named(host.devices_missing)}, which rdmacheck_devices names. Check lspci and the kernel log."


def fewer_ports(count: int, usual: int, agreeing: int, hosts: int) -> str:
    return (
        f"it has {counted(count, 'RDMA port')} where {agreeing} of {hosts} hosts have {usual}. Check lspci and the "
        "kernel log. If that is meant, name its ports in rdmacheck_devices."
    )


def _advice(survey: PortSurvey) -> str:
    if survey.link.state == "INIT":
        return "It is cabled, and no subnet manager has set it up."
    return f"Check the cable, the switch port and `ip link show {survey.netdev or 'DEV'}`."


def down(survey: PortSurvey) -> str:
    state = survey.link.state or "in no known state"
    return f"the port is {state}, so nothing was sent. {_advice(survey)} {_IF_UNUSED}"


def dead_rail(rail: Rail) -> str:
    ports, states = named(f"{port.id.device}/{port.id.port}" for port in rail), named(port.state for port in rail)
    advice = "Is a subnet manager running?" if states == "INIT" else "Check its switches."
    return f"{ports} is {states} on all {len(rail):,} hosts, so that rail was not tested. {advice} {_IF_UNUSED}"


def larger_mtus(larger: Rail, usual: int, agreeing: int) -> str:
    odd = f"{named(port.survey.active_mtu for port in larger)} on {named(larger)}"
    return (
        f"the RDMA MTU is {usual} on {agreeing} ports of a rail and {odd}, "
        "so small messages pass and large ones can hang. Give them all the same MTU."
    )


def reset(last: Link) -> str:
    what = "removed" if last.instance is None else "removed and made anew"
    return f"the device was {what} during the run. Look in the host's logs for a driver reload or a reset."


def went_down(last: Link) -> str:
    return f"the port went {last.state} during the run and stayed so. Check the cable and the switch port."


def odd_mtu(survey: PortSurvey, usual: int, agreeing: int, ports: int) -> str:
    interface = f" ({survey.netdev} has MTU {survey.netdev_mtu})" if survey.netdev_mtu else ""
    return (
        f"its RDMA MTU is {survey.active_mtu}{interface} where {agreeing} of {ports} ports on its rail have {usual}, "
        "so small messages pass and large ones can hang. Give them all the same MTU."
    )


def dark_leaf(leaf: str, ports: Iterable[object]) -> str:
    return f"every port on the switch {leaf} is down: {named(ports)}. Check that switch and its power."


def degraded_bond(bond: SurveyedBond, in_use: int) -> str:
    if len(bond.members) == 1:
        return f"the bond {bond.name} has only one member, {bond.members[0]}. Check whether another is missing."
    advice = f"Check the cable and switch port of {listed(bond.down)}." if bond.down else "Check the port channel."
    return f"the bond {bond.name} uses {in_use} of its {len(bond.members)} members. {advice}"
