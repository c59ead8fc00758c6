"""Turn one of a plan's groups into a job."""

from rdmacheck.evidence.run import IpVersion
from rdmacheck.plan import MulticastGroup, Plan
from rdmacheck.plan.workload import oversize_datagram
from rdmacheck.results import Cause
from rdmacheck.scenarios.multicast.job import Loopback, MulticastJob
from rdmacheck.scenarios.multicast.phases import multicast_phases
from rdmacheck.topology.planner import Planner, job_settings, largest_mtu
from rdmacheck.topology.rails import Rail

_CHECK = "multicast"
_NO_JOIN = "InfiniBand multicast needs a join through the subnet manager, which rdmacheck does not make"


def schedule_group(planner: Planner, group: MulticastGroup, rail: Rail) -> None:
    ip: IpVersion = 6 if ":" in group.group else 4
    members, unaddressed = [], []
    for port in rail:
        if port.is_infiniband:
            planner.skip(_CHECK, [port], _NO_JOIN)
        elif port.can.why_no_multicast:
            planner.skip(_CHECK, [port], port.can.why_no_multicast)
        elif not planner.supports(_CHECK, [port], "multicast"):
            continue
        elif ip in port.ip_versions:
            members.append(port)
        else:
            unaddressed.append(port)
    # A fabric with no IPv6 at all is a choice; one host without it is a fault.
    leave_out = planner.miss if members else planner.skip
    if unaddressed:
        leave_out(_CHECK, unaddressed, f"no IPv{ip} address for {group.group}")
    if members and group.size > largest_mtu(members):
        planner.miss(_CHECK, members, oversize_datagram(group.size, largest_mtu(members)), Cause.MTU_MISMATCH)
    elif members:
        planner.add(_job(planner.plan, group, ip, members))


def _job(plan: Plan, group: MulticastGroup, ip: IpVersion, members: Rail) -> MulticastJob:
    behaviours: list[Loopback] = [port.can.multicast_loopback for port in members]
    if group.loopback != "driver":
        behaviours = [group.loopback] * len(members)
    join_seconds = group.join_seconds
    if join_seconds is None:
        join_seconds = max(port.can.join_seconds for port in members)
    phases = multicast_phases(behaviours)
    readings = len(phases) + 1
    phase_seconds = join_seconds + len(members) * (0.1 + group.count / 2000) + group.count / 100
    return MulticastJob(
        ip=ip,
        group=group.group,
        count=group.count,
        size=group.size,
        phases=phases,
        behaviours=behaviours,
        join_seconds=join_seconds,
        match_qpn=group.loopback == "proposed",
        # With two hosts, both send in the phases.
        roll_call=len(members) > 2,
        **job_settings(plan, members, readings * phase_seconds, readings),
    )
