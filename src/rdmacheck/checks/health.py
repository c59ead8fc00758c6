"""What hosts and ports show by themselves: reachability, link state, resets, MTUs and kernel warnings.

A sound host or link gives no result, so that a run which moved no traffic stays unknown.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from rdmacheck.checks import wording
from rdmacheck.checks.case import Case, Conclusion, Observation
from rdmacheck.checks.unfinished import Omitted
from rdmacheck.counters.port import PortId, is_active
from rdmacheck.counters.readings import Folder
from rdmacheck.evidence.movement import Movement
from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.evidence.run import HostEvidence, Link, Reading
from rdmacheck.results import Cause, Fact, HostPlace, Result, SwitchPlace, Verdict
from rdmacheck.results.facts import Exercised
from rdmacheck.support.text import increases
from rdmacheck.topology.rails import Rail, rails_of, usable


class OptionalGrowth(Fact, frozen=True):
    growth: dict[str, int]


@dataclass
class Watch:
    """A port, with all that the run saw of it, in order."""

    case: Case
    port: SurveyedPort
    links: list[Link] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    #: Why its agent gave it up.
    stall: str | None = None


def check_health(case: Case) -> list[Observation]:
    observations: list[Observation] = []
    for name, host in case.run.hosts.items():
        observations += _check_host(case, name, host)
    observations += _check_port_counts(case)
    rails = rails_of(case.ports.values())
    watches = _watches(case)
    for rail in rails:
        if _is_dead(case, rail):
            observations.append(_of_rail(case, rail, wording.dead_rail(rail), Verdict.FAIL, Cause.LINK_DOWN))
            continue
        for leaf, ports in _by_leaf(rail).items():
            if leaf and len(ports) < len(rail) and _is_dark(ports):
                observations.append(_of_dark_leaf(case, leaf, ports))
                continue
            for port in ports:
                observations += _check_port(watches[port.id])
    for rail in rails:
        observations += _check_mtus(case, usable(rail))
    return observations


def _of_host(case: Case, name: str, check: str, verdict: Verdict, text: str, cause: Cause) -> Observation:
    emulated = case.emulated(PortId(name, port.device, port.port) for port in case.run.hosts[name].ports)
    return Observation(Result(check, verdict, f"{name}: {text}", HostPlace(name), cause, emulated), conclusive=True)


def _of_rail(case: Case, rail: Rail, text: str, verdict: Verdict, cause: Cause) -> Observation:
    """What is wrong with a whole rail is no one host's fault."""
    ports = Exercised(frozenset(port.id.place for port in rail))
    result = Result("link", verdict, text, None, cause, case.emulated(port.id for port in rail), (ports,))
    return Observation(result, explains=lambda other: _is_omitted_for(cause, other))


def _by_leaf(rail: Rail) -> dict[str | None, Rail]:
    leaves: dict[str | None, Rail] = defaultdict(list)
    for port in rail:
        leaves[port.survey.switch or port.subnet(4) or port.subnet(6)].append(port)
    return leaves


def _is_dark(ports: Rail) -> bool:
    return len(ports) > 1 and not any(port.is_active for port in ports)


def _of_dark_leaf(case: Case, leaf: str, ports: Rail) -> Observation:
    observation = _of_rail(case, ports, wording.dark_leaf(leaf, ports), Verdict.FAIL, Cause.LINK_DOWN)
    return replace(observation, result=replace(observation.result, place=SwitchPlace(leaf)))


def _is_omitted_for(cause: Cause, observation: Observation) -> bool:
    omitted = observation.result.fact(Omitted)
    return omitted is not None and omitted.cause is cause


def _check_host(case: Case, name: str, host: HostEvidence) -> Iterator[Observation]:
    """It answered throughout, it has the ports that it should, and its kernel did not complain."""

    def found(check: str, verdict: Verdict, text: str, cause: Cause = Cause.UNDETERMINED) -> Observation:
        return _of_host(case, name, check, verdict, text, cause)

    if host.problem and host.problem.cause is Cause.HOST_DOWN:
        yield found("host", Verdict.FAIL, wording.host_down(host, host.problem.message), Cause.HOST_DOWN)
    elif host.problem:
        yield found("host", Verdict.UNKNOWN, host.problem.message)
    elif host.kernel is None:
        yield found("host", Verdict.UNKNOWN, "it was never surveyed.")
    elif not host.ports:
        yield found("host", Verdict.UNKNOWN, wording.no_ports(host))
    elif host.devices_missing:
        yield found("device", Verdict.UNKNOWN, wording.missing_devices(host))
    if host.kernel_complaints:
        yield found("kernel", Verdict.FAIL, f"its kernel complained: {' | '.join(host.kernel_complaints)}")


def _check_port_counts(case: Case) -> Iterator[Observation]:
    """No host has fewer ports than most of its peers, which are the hosts with the same `rdmacheck_devices`."""
    peers: dict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    for name, host in case.run.hosts.items():
        is_comparable = host.devices_named == bool(host.devices) and not host.devices_missing
        if host.ports and is_comparable:
            peers[tuple(host.devices)][name] = len(host.ports)
    for counts in peers.values():
        usual, agreeing = _most_usual(counts.values())
        for name, count in counts.items():
            if count < usual:
                text = wording.fewer_ports(count, usual, agreeing, len(counts))
                yield _of_host(case, name, "device", Verdict.FAIL, text, Cause.DEVICE_MISSING)


def _most_usual(values: Iterable[int]) -> tuple[int, int]:
    """The value, the larger in a tie, and how many have it."""
    return max(Counter(values).items(), key=lambda pair: pair[::-1], default=(0, 0))


def _is_dead(case: Case, rail: Rail) -> bool:
    """It is down on every host, and the hosts have other ports."""
    if len(rail) < 2 or any(port.is_active or port.survey.manages_switches for port in rail):
        return False
    return all(len(case.run.hosts[port.id.host].ports) > 1 for port in rail)


def _watches(case: Case) -> dict[PortId, Watch]:
    watches = {port.id: Watch(case, port) for port in case.ports.values()}
    for job in case.run.jobs:
        for end, record in zip(job.ends, case.records_of(job), strict=True):
            if record:
                watches[end].links.append(record.link)
                watches[end].readings += record.readings
            if record and record.failure and record.failure.kind == "stalled":
                watches[end].stall = record.failure.message
    for name, host in case.run.hosts.items():
        for survey, link in zip(host.ports, host.links, strict=False):
            watches[PortId(name, survey.device, survey.port)].links.append(link)
    return watches


def _check_port(watch: Watch) -> Iterator[Observation]:
    for check, rule in PORT_RULES:
        if conclusion := rule(watch):
            yield watch.case.observe(check, str(watch.port), conclusion, [watch.port.id])


def _link(watch: Watch) -> Conclusion | None:
    """The port was up and could be opened, and neither it nor its device changed during the run."""
    port, start = watch.port, watch.port.survey.link
    if not port.is_active and not port.survey.manages_switches:
        return Conclusion(Verdict.FAIL, wording.down(port.survey), Cause.LINK_DOWN, port.id)
    if port.why_no_queue_pairs:
        return Conclusion(Verdict.SKIP, f"no traffic was sent: {port.why_no_queue_pairs}.")
    if port.survey.error:
        return Conclusion(Verdict.UNKNOWN, f"the device cannot be opened: {port.survey.error}", culprit=port.id)
    if any(link.instance != start.instance for link in watch.links):
        return Conclusion(Verdict.FAIL, wording.reset(watch.links[-1]), Cause.DEVICE_RESET, port.id)
    if watch.links and not is_active(watch.links[-1].state):
        return Conclusion(Verdict.FAIL, wording.went_down(watch.links[-1]), Cause.LINK_DOWN, port.id)
    if any(not is_active(link.state) or link.downs > start.downs for link in watch.links):
        return Conclusion(Verdict.FAIL, wording.FLAPPED, Cause.LINK_FLAP, port.id)
    return None


def _answering(watch: Watch) -> Conclusion | None:
    """The device answered its driver throughout. One that did not may have hung, or only been starved."""
    if watch.stall is None:
        return None
    text = f"it stopped answering, and its remaining jobs were given up: {watch.stall}. Look in its kernel log."
    return Conclusion(Verdict.UNKNOWN, text, culprit=watch.port.id)


def _bond(watch: Watch) -> Conclusion | None:
    """A bond's port stays active, and passes all traffic, for as long as one member has a link."""
    port, bond = watch.port, watch.port.survey.bond
    if bond is None or not port.is_active:
        return None
    in_use = len(bond.members) - len(bond.down)
    if bond.aggregated is not None:
        in_use = min(in_use, bond.aggregated)
    if in_use == len(bond.members) > 1:
        return None
    return Conclusion(Verdict.WARN, wording.degraded_bond(bond, in_use), Cause.BOND_DEGRADED, port.id)


def _optional_counters(watch: Watch) -> Conclusion | None:
    """The counters that the plan enabled stayed enabled. How far they moved is information, not a verdict."""
    names, port = watch.case.demands.optional_counters, watch.port
    if not names or not watch.readings:
        return None
    movement = Movement(port, watch.readings[0], watch.readings[-1])
    before = movement.before.folders.get("optional", Folder())
    after = movement.after.folders.get("optional", Folder())
    errors = before.errors | after.errors
    if "*" in errors and "unsupported" in errors:
        return Conclusion(Verdict.SKIP, errors["*"])
    if "*" in errors:
        return Conclusion(Verdict.UNKNOWN, errors["*"], culprit=port.id)
    growth = {}
    for name in names:
        if name not in before.values or name not in after.values:
            return Conclusion(Verdict.UNKNOWN, f"{name} did not stay enabled.", culprit=port.id)
        growth[name] = after.values[name] - before.values[name]
    return Conclusion(Verdict.PASS, f"enabled for the run: {increases(growth)}.", facts=(OptionalGrowth(growth),))


#: Every port is held to each of these. A rule returns None where it has nothing to say.
PORT_RULES = (
    ("link", _link),
    ("link", _answering),
    ("link", _bond),
    ("optional-counters", _optional_counters),
)


def _check_mtus(case: Case, ports: Rail) -> Iterator[Observation]:
    """Our transfers agree on the smaller MTU. Applications that do not would see large messages hang."""
    verdict = Verdict(case.demands.mtu_mismatch)
    usual, agreeing = _most_usual(port.survey.active_mtu for port in ports)
    for port in ports:
        if port.survey.active_mtu < usual:
            text = wording.odd_mtu(port.survey, usual, agreeing, len(ports))
            yield case.observe("link", str(port), Conclusion(verdict, text, Cause.MTU_MISMATCH, port.id), [port.id])
    # Either these few were raised by mistake or all the rest were forgotten, and the evidence cannot tell which.
    if larger := [port for port in ports if port.survey.active_mtu > usual]:
        yield _of_rail(case, ports, wording.larger_mtus(larger, usual, agreeing), verdict, Cause.MTU_MISMATCH)
