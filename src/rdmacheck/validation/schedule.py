"""Turn a plan and the surveyed ports into jobs, and say what had to be left out."""

import ipaddress
from collections.abc import Iterable, Sequence
from typing import Any, cast

from rdmacheck.evidence.ports import Port, ports_of, rails_of
from rdmacheck.evidence.run import Job, MulticastJob, Omission, PerftestJob, PmaJob, Run, TransferJob
from rdmacheck.plan import MulticastGroup, Plan, PlannedWorkload
from rdmacheck.plan.workload import PathMtu, oversize_datagram
from rdmacheck.topology.pairs import in_rounds, pairs_of
from rdmacheck.validation.phases import multicast_phases

#: Some hardware refreshes its counters only once a second.
_HARDWARE_QUIET_SECONDS = 1.1
_SHARED_QUIET_SECONDS = 0.25
#: Rates that even a software-emulated guest beats. They size deadlines and nothing else.
_SLOWEST_BYTES_PER_SECOND = 500_000
_SLOWEST_PACKETS_PER_SECOND = 200
_JOB_SECONDS = 120.0
_PERFTEST_SIZES = {"bandwidth": 65536, "latency": 8}

Pair = tuple[Port, Port]


def schedule(plan: Plan, run: Run) -> tuple[list[Job], list[Omission]]:
    """The jobs, numbered in the order in which every agent takes them."""
    scheduler = _Scheduler(plan, run)
    scheduler.add_all()
    return numbered(scheduler.jobs, 0), list(dict.fromkeys(scheduler.omissions))


def numbered(jobs: list[Job], first: int) -> list[Job]:
    for number, job in enumerate(jobs, first):
        job.id = number
    return jobs


def traffic_seconds(size: int, count: int, mtu: int) -> float:
    return count * (size / _SLOWEST_BYTES_PER_SECOND + max(1, size // mtu) / _SLOWEST_PACKETS_PER_SECOND)


def deadline_for(plan: Plan, jobs: Iterable[Job]) -> float:
    """Seconds after which the agents stop sending: five minutes, and twice the busiest port's slowest work."""
    if plan.deadline is not None:
        return plan.deadline
    work: dict[object, float] = {}
    for job in jobs:
        for end in job.ends:
            work[end] = work.get(end, 0.0) + 2 + job.timeout - _JOB_SECONDS
    return 300 + 2 * max(work.values(), default=0.0)


def common_settings(plan: Plan, ports: Sequence[Port], work_seconds: float = 0.0, readings: int = 2) -> dict[str, Any]:
    """What jobs of every kind derive from their ports."""
    on_hardware = not all(port.counts_exactly for port in ports)
    quiet = _HARDWARE_QUIET_SECONDS if on_hardware else _SHARED_QUIET_SECONDS * (plan.accounting == "bounded")
    lifespan = max(port.survey.lifespan or 0 for port in ports) / 1000
    return {
        "ends": [port.id for port in ports],
        "quiet_seconds": quiet,
        "timeout": round(_JOB_SECONDS + work_seconds + 3 * readings * max(quiet, lifespan), 1),
        "traffic_class": plan.traffic_class,
        "rule": "bounded" if on_hardware and plan.accounting == "auto" else plan.accounting,
    }


def transfer_job(plan: Plan, pair: Pair, size: int, count: int, mtu: int, **fields: Any) -> TransferJob:
    retries = (plan.retry_count + 1) * 4.096e-6 * 2**plan.ack_timeout
    # A default timeout's retries fit in the time that every job has.
    settings = common_settings(plan, pair, traffic_seconds(size, count, mtu) + max(0.0, 2 * retries - 60))
    return TransferJob(
        size=size,
        count=count,
        mtu=cast(PathMtu, mtu),
        ack_timeout=plan.ack_timeout,
        retry_count=plan.retry_count,
        **settings,
        **fields,
    )


def _shared_versions(ports: Sequence[Port]) -> list[int]:
    shared = [version for version in (4, 6) if all(version in port.ip_versions for port in ports)]
    # InfiniBand addresses by LID, so one pass covers it.
    return shared[:1] if ports[0].is_infiniband else shared


class _Scheduler:
    def __init__(self, plan: Plan, run: Run) -> None:
        self.jobs: list[Job] = []
        self.omissions: list[Omission] = []
        self._plan = plan
        rails = ([port for port in rail if port.is_usable] for rail in rails_of(run, ports_of(run)))
        self._all_rails = [rail for rail in rails if rail]
        self._rails = self._all_rails if plan.topology == "rails" else self._all_rails[:1]

    def add_all(self) -> None:
        plan = self._plan
        pairs = [pair for rail in self._rails for pair in pairs_of(plan.topology, rail, plan.sample, plan.seed)]
        everywhere = [workload for workload in plan.workloads if workload.source is None]
        workloads: dict[Pair, list[PlannedWorkload]] = {pair: list(everywhere) for pair in pairs}
        for workload in plan.workloads:
            if workload.source is not None and (pair := self._named_pair(workload)):
                workloads.setdefault(pair, []).append(workload)
        for pair in in_rounds(workloads):
            for workload in workloads[pair]:
                self._add_transfers(pair, workload)
        if everywhere:
            self._note_untested(pairs)
        if plan.pma:
            self._add_pma()
        for group in plan.multicast:
            self._add_multicast(group)
        for pair in in_rounds(pairs):
            self._add_floors(pair)

    def _omit(self, check: str, ports: Iterable[Port], reason: str, *, excused: bool) -> None:
        self.omissions.append(Omission(check, reason, tuple(port.id for port in ports), excused))

    def _named_pair(self, workload: PlannedWorkload) -> Pair | None:
        for rail in self._all_rails:
            by_host = {port.id.host: port for port in rail}
            if workload.source in by_host and workload.destination in by_host:
                return by_host[workload.source], by_host[workload.destination]
        reason = f"{workload.source} -> {workload.destination}: the two have no usable ports on one rail"
        self._omit("accounting", (), reason, excused=False)
        return None

    def _note_untested(self, pairs: list[Pair]) -> None:
        tested = {port for pair in pairs for port in pair}
        untested = [port for rail in self._all_rails for port in rail if port not in tested]
        if untested:
            self._omit("accounting", untested, f"left out by the topology {self._plan.topology}", excused=True)
        for port in (requester for requester, responder in pairs if requester is responder):
            self._omit("accounting", [port], "it has no peer, so only its loopback was tested", excused=True)

    def _add_transfers(self, pair: Pair, workload: PlannedWorkload) -> None:
        largest_mtu = min(port.survey.active_mtu for port in pair)
        mtu, size = workload.mtu or largest_mtu, workload.message_bytes
        versions: list[int]
        if isinstance(workload.ip, int):
            versions = [workload.ip] if all(str(workload.ip) in port.survey.gids for port in pair) else []
        else:
            versions = _shared_versions(pair)[: 1 if workload.ip == "any" else 2]
        if not versions:
            wanted = f"an IPv{workload.ip} address" if isinstance(workload.ip, int) else "addresses of one IP version"
            self._omit("accounting", pair, f"they do not both have {wanted}", excused=False)
        elif mtu > largest_mtu:
            reason = f"the path MTU {mtu} is above their {largest_mtu}; it needs an interface MTU of {mtu + 80}"
            self._omit("accounting", pair, reason, excused=False)
        elif workload.transport == "ud" and size > mtu:
            self._omit("accounting", pair, oversize_datagram(size, mtu), excused=False)
        else:
            fields = {"transport": workload.transport, "op": workload.op}
            self.jobs += [transfer_job(self._plan, pair, size, workload.count, mtu, ip=ip, **fields) for ip in versions]

    def _add_pma(self) -> None:
        pairs = []
        for rail in self._rails:
            for port in rail:
                if not port.has_pma:
                    why = "rxe has one from Linux 7.2" if port.driver.name == "rxe" else "it has no counters/ folder"
                    self._omit("pma", [port], f"the driver has no PMA ({why})", excused=True)
            targets = [port for port in rail if port.has_pma]
            # A port that is alone in having a PMA is still asked over the wire, by one that has none.
            others = [port for port in rail if not port.has_pma and port.driver.name != "erdma"]
            pairs += [(others[0], targets[0])] if len(targets) == 1 and others else pairs_of("ring", targets)
        for pair in in_rounds(pairs):
            if versions := _shared_versions(pair):
                settings = common_settings(self._plan, pair)
                self.jobs.append(PmaJob(ip=cast(Any, versions[0]), route=self._plan.pma_route, **settings))
            else:
                self._omit("pma", pair, "they do not both have addresses of one IP version", excused=False)

    def _add_multicast(self, group: MulticastGroup) -> None:
        version = ipaddress.ip_address(group.group).version
        capable = [port for port in next(iter(self._rails), []) if self._can_multicast(port)]
        members = [port for port in capable if version in port.ip_versions]
        if unaddressed := [port for port in capable if port not in members]:
            # A fabric with no IPv6 at all is a choice; one host without it is a fault.
            self._omit("multicast", unaddressed, f"no IPv{version} address for {group.group}", excused=not members)
        if not members:
            return
        smallest_mtu = min(port.survey.active_mtu for port in members)
        if group.size > smallest_mtu:
            self._omit("multicast", members, oversize_datagram(group.size, smallest_mtu), excused=False)
            return
        by_driver = ["proposed" if port.survey.emulated == "rxe-next" else "linux" for port in members]
        behaviours: list[Any] = by_driver if group.loopback == "driver" else [group.loopback] * len(members)
        phases = multicast_phases(behaviours)
        join_seconds = group.join_seconds
        if join_seconds is None:
            join_seconds = 0.1 if all(port.counts_exactly for port in members) else 1.0
        work = (len(phases) + 1) * (join_seconds + len(members) * (0.1 + group.count / 2000) + group.count / 100)
        self.jobs.append(
            MulticastJob(
                ip=cast(Any, version),
                group=group.group,
                count=group.count,
                size=group.size,
                phases=phases,
                behaviours=behaviours,
                join_seconds=join_seconds,
                match_qpn=group.loopback == "proposed",
                # With two hosts, both send in the phases.
                roll_call=len(members) > 2,
                **common_settings(self._plan, members, work, readings=len(phases) + 1),
            )
        )

    def _can_multicast(self, port: Port) -> bool:
        if port.is_infiniband:
            reason = "InfiniBand multicast needs a join through the subnet manager, which rdmacheck does not make"
        elif port.driver.name == "erdma":
            reason = "erdma has no multicast"
        else:
            return True
        self._omit("multicast", [port], reason, excused=True)
        return False

    def _add_floors(self, pair: Pair) -> None:
        floors = self._plan.floors
        limits: dict[Any, float | None] = {"bandwidth": floors.bandwidth_gbps, "latency": floors.latency_us}
        for measure, limit in limits.items():
            if limit is None:
                continue
            if emulated := [port for port in pair if port.survey.emulated]:
                self._omit(measure, emulated, "perftest cannot open an emulated device", excused=True)
            elif versions := _shared_versions(pair):
                size = _PERFTEST_SIZES[measure]
                settings = common_settings(self._plan, pair, traffic_seconds(size, floors.iterations, 4096))
                fields = {"ip": versions[0], "size": size, "count": floors.iterations, **settings}
                self.jobs.append(PerftestJob(measure=measure, limit=limit, **fields))
            else:
                self._omit(measure, pair, "they do not both have addresses of one IP version", excused=False)
