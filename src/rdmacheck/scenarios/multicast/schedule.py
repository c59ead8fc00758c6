"""Turn a plan's groups into jobs: one for each subnet of each rail, or several where it has too many ports for one."""

import ipaddress
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from rdmacheck.evidence.run import IpVersion
from rdmacheck.plan import MulticastGroup, Plan
from rdmacheck.plan.hosts import named_by
from rdmacheck.plan.workload import oversize_datagram
from rdmacheck.results import Cause
from rdmacheck.scenarios.multicast.addresses import Addresses
from rdmacheck.scenarios.multicast.dealing import (
    FEW_SENDERS,
    Cast,
    casts_of_members,
    casts_of_named_senders,
    overlapping,
)
from rdmacheck.scenarios.multicast.job import Dealing, Loopback, MulticastJob
from rdmacheck.scenarios.multicast.phases import multicast_phases, named_phases
from rdmacheck.topology.pairs import in_rounds
from rdmacheck.topology.planner import Planner, job_settings, largest_mtu
from rdmacheck.topology.rails import Rail

_CHECK = "multicast"
_NOT_ROUTED = "nothing was sent between subnets; if the fabric routes multicast, give the group 'routed: true'"
_HOSTS_PER_JOB = 16


@dataclass(frozen=True)
class _Subnet:
    """The ports of one rail that a group is tried among. Senders and members are places in `ports`."""

    group: MulticastGroup
    ip: IpVersion
    address: str
    ports: Rail
    senders: list[int]
    members: set[int]

    @property
    def is_named(self) -> bool:
        return bool(self.group.senders or self.group.members)

    @property
    def most_in_a_job(self) -> int:
        return self.group.hosts_per_job or _HOSTS_PER_JOB

    @property
    def is_large(self) -> bool:
        return len(self.ports) > self.most_in_a_job


def schedule_groups(planner: Planner) -> None:
    addresses = Addresses((group.group for group in planner.plan.multicast), len(planner.rails))
    # A plan may list an address twice, and dealt jobs do not wait for all of another entry's, nor they for them.
    used: set[str] = set()
    used_by_dealt: set[str] = set()
    for group in planner.plan.multicast:
        subnets = _subnets(planner, group, addresses)
        for subnet in subnets:
            if subnet.is_large:
                _deal(planner, subnet, addresses, keeps_address=subnet.address not in used)
                continue
            address = addresses.spare(group.group) if subnet.address in used_by_dealt else subnet.address
            planner.add(_job(planner.plan, subnet, address, list(range(len(subnet.ports))), subnet.senders))
        used.update(subnet.address for subnet in subnets)
        used_by_dealt.update(subnet.address for subnet in subnets if subnet.is_large)


def _subnets(planner: Planner, group: MulticastGroup, addresses: Addresses) -> list[_Subnet]:
    ip: IpVersion = 6 if ipaddress.ip_address(group.group).version == 6 else 4
    uses: Counter[str | None] = Counter()
    is_member, is_sender = named_by(group.members), named_by(group.senders)
    subnets = []
    for rail in planner.rails:
        for network, ports in _by_subnet(planner, group, ip, _able_ports(planner, group, ip, rail)).items():
            # Rails work at the same time, so those that share a network would hear each other in one group.
            address = addresses.of_rail(group.group, uses[network])
            uses[network] += 1
            members = _ends_named(is_member, ports) if group.members else list(range(len(ports)))
            senders = _ends_named(is_sender, ports) if group.senders else members[:FEW_SENDERS]
            subnet = _Subnet(group, ip, address, ports, senders, set(members))
            if _can_send(planner, subnet):
                subnets.append(subnet)
    if left_out := [port for rail in planner.all_rails[len(planner.rails) :] for port in rail]:
        planner.skip(_CHECK, left_out, f"left out by the topology {planner.plan.topology}")
    return subnets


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


def _can_send(planner: Planner, subnet: _Subnet) -> bool:
    group, ports = subnet.group, subnet.ports
    if not subnet.members:
        return False
    if not subnet.senders and group.members:
        members = [ports[end] for end in sorted(subnet.members)]
        planner.miss(_CHECK, members, f"no sender of {group.group} is in their subnet")
    elif not subnet.senders:
        planner.skip(_CHECK, ports, f"no sender of {group.group} is in their subnet")
    elif group.size > largest_mtu(ports):
        planner.miss(_CHECK, ports, oversize_datagram(group.size, largest_mtu(ports)), Cause.MTU_MISMATCH)
    else:
        return True
    return False


def _ends_named(is_named: Callable[[str], bool], ports: Rail) -> list[int]:
    return [end for end, port in enumerate(ports) if is_named(port.id.host)]


def _deal(planner: Planner, subnet: _Subnet, addresses: Addresses, keeps_address: bool) -> None:
    dealing = Dealing(len(planner.jobs), subnet.address)
    jobs: dict[tuple[int, ...], list[MulticastJob]] = defaultdict(list)
    for number, cast in enumerate(_casts(subnet)):
        address = subnet.address if keeps_address and number == 0 else addresses.spare(subnet.group.group)
        for places in cast.turns:
            job = _job(planner.plan, subnet, address, places, cast.senders)
            jobs[tuple(places)].append(msgspec.structs.replace(job, dealing=dealing))
    for together in in_rounds(jobs):
        planner.jobs += jobs[together]


def _casts(subnet: _Subnet) -> list[Cast]:
    ports, members, most = len(subnet.ports), sorted(subnet.members), subnet.most_in_a_job
    if subnet.group.senders:
        return casts_of_named_senders(ports, subnet.senders, members, most)
    if subnet.group.members:
        return casts_of_members(ports, members, most)
    return [Cast([], [places]) for places in overlapping(members, most)]


def _joins_through_cm(plan: Plan, group: MulticastGroup, ip: IpVersion, ports: Rail) -> bool:
    """On RoCE v2 the kernel refuses IPv6 groups, and the proposed loopback is about attaching with no join."""
    is_possible = ip == 4 and group.loopback != "proposed" and not any(port.why_no_cm(ip) for port in ports)
    return ports[0].is_infiniband or (plan.connect == "rdma_cm" and is_possible)


def _job(plan: Plan, subnet: _Subnet, address: str, places: list[int], senders: list[int]) -> MulticastJob:
    """Among the ports at `places`. Unless the plan names hosts, the phases choose their own senders."""
    group, ports = subnet.group, [subnet.ports[place] for place in places]
    behaviours: list[Loopback] = [port.can.multicast_loopback for port in ports]
    if group.loopback != "driver":
        behaviours = [group.loopback] * len(ports)
    phases = multicast_phases(behaviours)
    if subnet.is_named:
        members = [end for end, place in enumerate(places) if place in subnet.members]
        phases = named_phases(behaviours, list(map(places.index, senders)), members)
    join_seconds = group.join_seconds
    if join_seconds is None:
        join_seconds = max(port.can.join_seconds for port in ports)
    readings = len(phases) + 1
    phase_seconds = join_seconds + len(ports) * (0.1 + group.count / 2000) + group.count / 100
    return MulticastJob(
        ip=subnet.ip,
        group=address,
        count=group.count,
        size=group.size,
        phases=phases,
        behaviours=behaviours,
        join_seconds=join_seconds,
        match_qpn=group.loopback == "proposed",
        # With two hosts, both send in the phases.
        roll_call=len(ports) > 2 and not subnet.is_named,
        through_cm=_joins_through_cm(plan, group, subnet.ip, ports),
        **job_settings(plan, ports, readings * phase_seconds, readings),
    )
