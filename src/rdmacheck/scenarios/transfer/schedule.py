"""Turn a plan's workloads into transfers."""

from typing import Any, cast

from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.evidence.run import Feature
from rdmacheck.plan import Plan, PlannedWorkload
from rdmacheck.plan.workload import ATOMICS, PathMtu, oversize_datagram
from rdmacheck.results import Cause
from rdmacheck.scenarios.transfer.job import TransferJob
from rdmacheck.topology.pairs import in_rounds
from rdmacheck.topology.planner import Planner, PortPair, job_settings, largest_mtu, shared_versions, traffic_seconds

_CHECK = "accounting"
_NO_PEER = (
    "it has no peer in this run, so its network was not tested, only its loopback."
    " Add a host on the same rail, or let `validate --peers all` choose among those that --limit leaves out"
)


def schedule_transfers(planner: Planner) -> None:
    everywhere = [workload for workload in planner.plan.workloads if workload.source is None]
    workloads = {pair: list(everywhere) for pair in planner.pairs}
    rails = [{port.id.host: port for port in rail} for rail in planner.all_rails]
    for workload in planner.plan.workloads:
        if workload.source is not None and (pair := _named_pair(planner, rails, workload)):
            workloads.setdefault(pair, []).append(workload)
    for pair in in_rounds(workloads):
        for workload in workloads[pair]:
            _add(planner, pair, workload)
    if everywhere:
        _note_untested(planner)


def transfer_job(plan: Plan, pair: PortPair, size: int, count: int, mtu: int, **fields: Any) -> TransferJob:
    retries = (plan.retry_count + 1) * 4.096e-6 * 2**plan.ack_timeout
    # A default timeout's retries fit in the time that every job has.
    fields |= job_settings(plan, pair, traffic_seconds(size, count, mtu) + max(0.0, 2 * retries - 60))
    fields |= {"ack_timeout": plan.ack_timeout, "retry_count": plan.retry_count}
    if all(port.why_no_cm(fields["ip"]) is None for port in pair):
        fields["through_cm"] = _wants_cm(plan, pair, fields["transport"])
    return TransferJob(size=size, count=count, mtu=cast(PathMtu, mtu), **fields)


def _wants_cm(plan: Plan, pair: PortPair, transport: str) -> bool:
    """rdma_cm connects RC alone."""
    return transport == "rc" and (plan.connect == "rdma_cm" or pair[0].is_iwarp)


def _can_connect(planner: Planner, pair: PortPair, transport: str, ip: int) -> bool:
    reasons = {port: port.why_no_cm(ip) for port in pair if _wants_cm(planner.plan, pair, transport)}
    for port, reason in reasons.items():
        if reason:
            planner.miss(_CHECK, [port], reason)
    return not any(reasons.values())


def _named_pair(planner: Planner, rails: list[dict[str, SurveyedPort]], workload: PlannedWorkload) -> PortPair | None:
    for by_host in rails:
        if workload.source in by_host and workload.destination in by_host:
            return by_host[workload.source], by_host[workload.destination]
    planner.miss(_CHECK, (), f"{workload.source} -> {workload.destination}: the two have no usable ports on one rail")
    return None


def _add(planner: Planner, pair: PortPair, workload: PlannedWorkload) -> None:
    if not all(planner.supports(_CHECK, pair, feature) for feature in _features(workload)):
        return
    if pair[0].is_iwarp and workload.op.endswith("_imm"):
        planner.skip(_CHECK, pair, "iWARP has no immediate data")
        return
    versions, largest = _versions(planner, pair, workload), largest_mtu(pair)
    mtu, size = workload.mtu or largest, workload.message_bytes
    if not versions:
        return
    if mtu > largest:
        reason = f"the path MTU {mtu} is above their {largest}; it needs an interface MTU of {mtu + 80}"
        planner.miss(_CHECK, pair, reason, Cause.MTU_MISMATCH)
    elif fixed := [port for port in pair if _ignores(port, mtu)]:
        for port in fixed:
            planner.skip(_CHECK, [port], f"its driver takes no path MTU but the port's {port.survey.active_mtu}")
    elif workload.transport == "ud" and size > mtu:
        planner.miss(_CHECK, pair, oversize_datagram(size, mtu), Cause.MTU_MISMATCH)
    else:
        for ip in versions:
            fields = {"transport": workload.transport, "op": workload.op, "ip": ip}
            if _can_connect(planner, pair, workload.transport, ip):
                planner.add(transfer_job(planner.plan, pair, size, workload.count, mtu, **fields))


def _ignores(port: SurveyedPort, mtu: int) -> bool:
    """It would send other packets than those predicted. iWARP has no path MTU to ignore."""
    return not (port.can.takes_path_mtu or port.is_iwarp or mtu == port.survey.active_mtu)


def _features(workload: PlannedWorkload) -> list[Feature]:
    if workload.transport != "rc":
        return [workload.transport]
    return ["atomics"] if workload.op in ATOMICS else []


def _versions(planner: Planner, pair: PortPair, workload: PlannedWorkload) -> list[int]:
    if isinstance(workload.ip, int):
        if all(port.has_address(workload.ip) for port in pair):
            return [workload.ip]
        planner.miss(_CHECK, pair, f"they do not both have an IPv{workload.ip} address")
        return []
    preferred = planner.ip_version(_CHECK, pair)
    if preferred and workload.ip == "any":
        return [preferred]
    return list(shared_versions(pair))


def _note_untested(planner: Planner) -> None:
    tested = {port for pair in planner.pairs for port in pair}
    if planner.plan.focus:
        # Peers are not under test, and the run says so.
        tested.update(port for rail in planner.rails for port in rail)
    if untested := [port for rail in planner.all_rails for port in rail if port not in tested]:
        planner.skip(_CHECK, untested, f"left out by the topology {planner.plan.topology}")
    for requester, responder in planner.pairs:
        if requester is responder:
            planner.warn(_CHECK, [requester], _NO_PEER)
