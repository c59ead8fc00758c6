"""Turn one of a plan's groups into a job for each subnet of each rail."""

import ipaddress
from collections import Counter, defaultdict

from rdmacheck.evidence.run import IpVersion, Phase
from rdmacheck.plan import MulticastGroup, Plan
from rdmacheck.plan.workload import oversize_datagram
from rdmacheck.results import Cause
from rdmacheck.scenarios.multicast.job import Loopback, MulticastJob
from rdmacheck.scenarios.multicast.phases import multicast_phases, named_phases
from rdmacheck.support import hostlist
from rdmacheck.topology.planner import Planner, job_settings, largest_mtu
from rdmacheck.topology.rails import Rail

_CHECK = "multicast"
_NOT_ROUTED = "nothing was sent between subnets; if the fabric routes multicast, give the group 'routed: true'"
_DEFAULT_SENDERS = 3


def schedule_group(planner: Planner, group: MulticastGroup) -> None:
    first_address = ipaddress.ip_address(group.group)
    ip: IpVersion = 6 if first_address.version == 6 else 4
    uses: Counter[str | None] = Counter()
    for rail in planner.rails:
        for subnet, ports in _by_subnet(planner, group, ip, _able_ports(planner, group, ip, rail)).items():
            # Rails work at the same time, so those that share a network would hear each other in one group.
            _add(planner, group, str(first_address + uses[subnet]), ip, ports)
            uses[subnet] += 1
    if left_out := [port for rail in planner.all_rails[len(planner.rails) :] for port in rail]:
        planner.skip(_CHECK, left_out, f"left out by the topology {planner.plan.topology}")


def _able_ports(planner: Planner, group: MulticastGroup, ip: IpVersion, rail: Rail) -> Rail:
    able, unaddressed = [], []
    for port in rail:
        if port.is_infiniband and (reason := port.why_no_cm(ip)):
            planner.skip(_CHECK, [port], f"the group cannot be joined: {reason}")
        elif port.can.why_no_multicast:
            planner.skip(_CHECK, [port], port.can.why_no_multicast)
        elif not planner.supports(_CHECK, [port], "multicast"):
            continue
        elif port.is_infiniband or ip in port.ip_versions:
            able.append(port)
        else:
            unaddressed.append(port)
    # A fabric with no IPv6 at all is a choice; one host without it is a fault.
    leave_out = planner.miss if able else planner.skip
    if unaddressed:
        leave_out(_CHECK, unaddressed, f"no IPv{ip} address for {group.group}")
    return able


def _by_subnet(planner: Planner, group: MulticastGroup, ip: IpVersion, ports: Rail) -> dict[str | None, Rail]:
    """Without those that have a subnet to themselves, as where each cable is one."""
    subnets: dict[str | None, Rail] = defaultdict(list)
    for port in ports:
        subnets[None if group.routed else port.subnet(ip)].append(port)
    if len(subnets) < 2:
        return subnets
    planner.skip(_CHECK, ports, _NOT_ROUTED)
    return {subnet: neighbours for subnet, neighbours in subnets.items() if len(neighbours) > 1}


def _add(planner: Planner, group: MulticastGroup, address: str, ip: IpVersion, ports: Rail) -> None:
    behaviours: list[Loopback] = [port.can.multicast_loopback for port in ports]
    if group.loopback != "driver":
        behaviours = [group.loopback] * len(ports)
    members = _ends_named(group.members, ports) if group.members else list(range(len(ports)))
    senders = _ends_named(group.senders, ports) if group.senders else members[:_DEFAULT_SENDERS]
    if not members:
        return
    if not senders and group.members:
        planner.miss(_CHECK, [ports[end] for end in members], f"no sender of {group.group} is in their subnet")
    elif not senders:
        planner.skip(_CHECK, ports, f"no sender of {group.group} is in their subnet")
    elif group.size > largest_mtu(ports):
        planner.miss(_CHECK, ports, oversize_datagram(group.size, largest_mtu(ports)), Cause.MTU_MISMATCH)
    else:
        phases = multicast_phases(behaviours)
        if group.senders or group.members:
            phases = named_phases(behaviours, senders, members)
        planner.add(_job(planner.plan, group, address, ip, ports, behaviours, phases))


def _ends_named(patterns: tuple[str, ...], ports: Rail) -> list[int]:
    return [end for end, port in enumerate(ports) if any(hostlist.matches(port.id.host, each) for each in patterns)]


def _joins_through_cm(plan: Plan, group: MulticastGroup, ip: IpVersion, ports: Rail) -> bool:
    """On RoCE v2 the kernel refuses IPv6 groups, and the proposed loopback is about attaching with no join."""
    is_possible = ip == 4 and group.loopback != "proposed" and not any(port.why_no_cm(ip) for port in ports)
    return ports[0].is_infiniband or (plan.connect == "rdma_cm" and is_possible)


def _job(
    plan: Plan,
    group: MulticastGroup,
    address: str,
    ip: IpVersion,
    ports: Rail,
    behaviours: list[Loopback],
    phases: list[Phase],
) -> MulticastJob:
    join_seconds = group.join_seconds
    if join_seconds is None:
        join_seconds = max(port.can.join_seconds for port in ports)
    readings = len(phases) + 1
    phase_seconds = join_seconds + len(ports) * (0.1 + group.count / 2000) + group.count / 100
    return MulticastJob(
        ip=ip,
        group=address,
        count=group.count,
        size=group.size,
        phases=phases,
        behaviours=behaviours,
        join_seconds=join_seconds,
        match_qpn=group.loopback == "proposed",
        # With two hosts, both send in the phases.
        roll_call=len(ports) > 2 and not (group.senders or group.members),
        through_cm=_joins_through_cm(plan, group, ip, ports),
        **job_settings(plan, ports, readings * phase_seconds, readings),
    )
