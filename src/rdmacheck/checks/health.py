"""What hosts and ports show by themselves: reachability, link state, resets, MTUs and kernel warnings.

A sound host or link gives no result, so that a run which moved no traffic stays unknown.
"""

import re
from collections import Counter
from collections.abc import Iterator

from rdmacheck.checks.case import Case, Cause, Conclusion, Observation, listed, named
from rdmacheck.evidence.movement import Movement
from rdmacheck.evidence.ports import Port, rails_of
from rdmacheck.evidence.run import HostEvidence, Link, PortId, Reading
from rdmacheck.results import Result, Verdict

#: ssh reached the host and then refused to go on, so the host is not down.
_SSH_REFUSAL = re.compile(r"host key|host identification|permission denied|authenticat|incorrect password", re.I)


def check_health(case: Case) -> list[Observation]:
    observations = [found for name, host in case.run.hosts.items() for found in _check_host(case, name, host)]
    histories = _histories(case)
    for rail in rails_of(case.run, case.ports):
        is_mostly_up = 2 * sum(port.is_active for port in rail) > len(rail)
        for port in rail:
            links, readings = histories[port.id]
            for check, conclusion in (
                ("link", _check_start(case, port, is_mostly_up) or _check_changes(port, links)),
                ("optional-counters", _check_optional_counters(case, port, readings)),
            ):
                if conclusion:
                    observations.append(case.observe(check, str(port), conclusion, [port.id]))
    return observations + list(_check_mtus(case))


def _check_host(case: Case, name: str, host: HostEvidence) -> Iterator[Observation]:
    def found(check: str, verdict: Verdict, text: str, cause: Cause = Cause.UNDETERMINED) -> Observation:
        emulated = case.emulated(PortId(name, port.device, port.port) for port in host.ports)
        result = Result(check, verdict, f"{name}: {text}", name, cause=cause.value, emulated=emulated)
        return Observation(result, conclusive=True)

    problem = host.problem
    when = "it stopped answering during the run" if host.kernel else "it cannot be reached"
    if problem and problem.kind == "unreachable" and not _SSH_REFUSAL.search(problem.message):
        yield found("host", Verdict.FAIL, f"{when}: {problem.message}", Cause.HOST_DOWN)
    elif problem:
        yield found("host", Verdict.UNKNOWN, problem.message)
    elif host.kernel is None:
        yield found("host", Verdict.UNKNOWN, "it was never surveyed.")
    elif not host.ports:
        which = "that matches rdmacheck_devices" if host.devices_named else "at all"
        advice = "Run `rdmacheck provision`, or leave the host out with --limit."
        yield found("host", Verdict.UNKNOWN, f"it has no RDMA port {which}. {advice}")
    elif host.devices_missing:
        text = (
            f"it has no {named(host.devices_missing)}, which rdmacheck_devices names. Check lspci and the kernel log."
        )
        yield found("device", Verdict.UNKNOWN, text)
    if host.kernel_complaints:
        yield found("kernel", Verdict.FAIL, f"its kernel complained: {' | '.join(host.kernel_complaints)}")


def _histories(case: Case) -> dict[PortId, tuple[list[Link], list[Reading]]]:
    """Each port's link states and readings, in order."""
    histories: dict[PortId, tuple[list[Link], list[Reading]]] = {port: ([], []) for port in case.ports}
    for job in case.run.jobs:
        for end, record in zip(job.ends, case.records_of(job), strict=True):
            if record:
                histories[end][0].append(record.link)
                histories[end][1].extend(record.readings)
    for name, host in case.run.hosts.items():
        for port, link in zip(host.ports, host.links, strict=False):
            histories[PortId(name, port.device, port.port)][0].append(link)
    return histories


def _check_start(case: Case, port: Port, rail_is_mostly_up: bool) -> Conclusion | None:
    survey, host = port.survey, case.run.hosts[port.id.host]
    if not port.is_active:
        state = f"the port is {survey.link.state or 'in no known state'}"
        has_another = any(other.link.state == "ACTIVE" for other in host.ports)
        if has_another and not host.devices_named and not rail_is_mostly_up:
            return Conclusion(Verdict.SKIP, f"{state}, and so are most like it; taken to be unused.")
        advice = f"Check the cable, the switch port and `ip link show {survey.netdev or 'DEV'}`."
        return Conclusion(Verdict.FAIL, f"{state}, so nothing was sent. {advice}", Cause.LINK_DOWN, port.id)
    if port.lacks_queue_pairs:
        return Conclusion(Verdict.SKIP, f"no traffic was sent: {port.lacks_queue_pairs}.")
    if survey.error:
        return Conclusion(Verdict.UNKNOWN, f"the device cannot be opened: {survey.error}", culprit=port.id)
    return None


def _check_changes(port: Port, links: list[Link]) -> Conclusion | None:
    first = port.survey.link
    if any(link.instance != first.instance for link in links):
        what = "removed" if links[-1].instance is None else "removed and made anew"
        text = f"the device was {what} during the run. Look in the host's logs for a driver reload or a reset."
        return Conclusion(Verdict.FAIL, text, Cause.DEVICE_RESET, port.id)
    advice = "Check the cable and the switch port."
    if links and links[-1].state != "ACTIVE":
        text = f"the port went {links[-1].state} during the run and stayed so. {advice}"
        return Conclusion(Verdict.FAIL, text, Cause.LINK_DOWN, port.id)
    if any(link.state != "ACTIVE" or link.downs > first.downs for link in links):
        text = f"the link went down and came back during the run. {advice}"
        return Conclusion(Verdict.FAIL, text, Cause.LINK_FLAP, port.id)
    return None


def _check_optional_counters(case: Case, port: Port, readings: list[Reading]) -> Conclusion | None:
    """Report how far the counters that the plan enabled moved. Their values are information, not a verdict."""
    names = case.run.plan.get("optional_counters")
    if not names or not readings:
        return None
    first, last = (port.counters_at(reading).get("optional", {}) for reading in (readings[0], readings[-1]))
    errors = first.get("errors", {}) | last.get("errors", {})
    if "unsupported" in errors and "*" in errors:
        return Conclusion(Verdict.SKIP, errors["*"])
    if "*" in errors:
        return Conclusion(Verdict.UNKNOWN, errors["*"], culprit=port.id)
    if absent := [name for name in names if name not in first.get("values", {}) or name not in last.get("values", {})]:
        return Conclusion(Verdict.UNKNOWN, f"{absent[0]} did not stay enabled.", culprit=port.id)
    deltas = Movement(port, readings[0], readings[-1]).deltas
    growth = {name: deltas.get(f"optional/{name}", 0) for name in names}
    return Conclusion(Verdict.PASS, f"enabled for the run: {listed(growth)}.", details={"growth": growth})


def _check_mtus(case: Case) -> Iterator[Observation]:
    """Our transfers agree on the smaller MTU. Applications that do not would see large messages hang."""
    for rail in rails_of(case.run, case.ports):
        ports = [port for port in rail if port.is_usable]
        tally = Counter(port.survey.active_mtu for port in ports)
        usual = max(tally, key=lambda mtu: (tally[mtu], mtu), default=0)
        for port in (port for port in ports if port.survey.active_mtu != usual):
            survey = port.survey
            interface = f" ({survey.netdev} has MTU {survey.netdev_mtu})" if survey.netdev_mtu else ""
            text = (
                f"its RDMA MTU is {survey.active_mtu}{interface} where {tally[usual]} of {len(ports)} ports on its "
                f"rail have {usual}, so small messages pass and large ones can hang. Give them all the same MTU."
            )
            verdict = Verdict.WARN if case.tolerates("mtu_mismatch") else Verdict.FAIL
            yield case.observe("link", str(port), Conclusion(verdict, text, Cause.MTU_MISMATCH, port.id), [port.id])
