"""Fold failures into findings: one for each host at fault, with the cause that best explains the rest."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from rdmacheck.checks.blame import Blame, Retests, is_open_failure, is_retest
from rdmacheck.checks.case import Case, Cause, Observation
from rdmacheck.results import Result, Verdict

_CAUSE_ORDER: dict[str | None, int] = {cause.value: rank for rank, cause in enumerate(Cause)}
_SYMPTOM: dict[str | None, str] = {
    Cause.BLOCKED_PORT: "is cut off from UDP 4791",
    Cause.MTU_MISMATCH: "cannot pass large packets",
    Cause.LOSS: "loses packets",
    Cause.COUNTER_SKEW: "miscounts",
}
_ADVICE: dict[str | None, str] = {
    Cause.LOSS: "Check its cable and switch port, and flow control.",
    Cause.COUNTER_SKEW: "Do not trust this port's counters; suspect its driver or firmware.",
    Cause.MULTICAST_DROP: "Check IGMP and MLD snooping on its switch, and its firewall.",
    Cause.MULTICAST_DUPLICATE: "Look for a loop, a mirror port or a bond that floods.",
}
#: A finding lists this many of its symptoms. The saved run keeps them all.
_MOST_SYMPTOMS = 50


def diagnose(case: Case, observations: list[Observation]) -> list[Result]:
    """The findings, then every result that is not part of one."""
    bad = [observation for observation in observations if observation.is_bad]
    retests = Retests(case, observations)
    blames = {port.host: blame for port, blame in retests.blamed.items()}
    by_host: dict[str, list[Observation]] = defaultdict(list)
    for observation in bad:
        if observation.conclusive and observation.result.host:
            by_host[observation.result.host].append(observation)
    broken = broken_hosts(observations) | set(blames)
    by_path: dict[object, list[Observation]] = defaultdict(list)
    for observation in (each for each in bad if not each.conclusive):
        # Where both ends are bad, a loss belongs to the one that packets did not reach.
        hosts = [end.host for end in (*observation.toward, *observation.ends)]
        if host := _explaining_host(observation, hosts, broken, by_host):
            by_host[host].append(observation)
        else:
            by_path[_path_of(observation)].append(observation)
    findings = [_host_finding(host, found, blames.get(host)) for host, found in by_host.items()]
    findings += [_path_finding(found, retests) for found in by_path.values()]
    rest = [each.result for each in observations if not each.is_bad and not is_retest(each)]
    return sorted(findings, key=lambda result: (result.verdict.rank, _CAUSE_ORDER[result.cause])) + rest


def broken_hosts(observations: list[Observation]) -> set[str]:
    """Hosts whose own state explains the failure of any job that they took part in."""
    return {
        each.result.host
        for each in observations
        if each.is_bad and each.result.host and each.result.check in ("host", "link") and each.conclusive
        # Our transfers agree on an MTU, so a mismatch does not make them fail.
        if each.result.cause != Cause.MTU_MISMATCH
    }


def _explaining_host(
    observation: Observation, hosts: list[str], broken: set[str], by_host: dict[str, list[Observation]]
) -> str | None:
    """A host of the job that is broken, or else one that is already known to fail in the same way."""
    result = observation.result

    def fails_alike(host: str) -> bool:
        known = (each.result for each in by_host.get(host, ()) if each.conclusive)
        if "omitted" in result.details:
            return "MTU" in result.message and any(other.cause == Cause.MTU_MISMATCH for other in known)
        return any((other.verdict, other.cause) == (result.verdict, result.cause) for other in known)

    return next((host for host in hosts if host in broken), None) or next(filter(fails_alike, hosts), None)


def _path_of(observation: Observation) -> object:
    if observation.result.details.get("not_finished") in ("missing", "stopped"):
        return "never finished"
    return frozenset(observation.ends) or observation.result.message


def _most_telling(found: list[Observation]) -> Observation:
    def rank(each: Observation) -> tuple[int, int, bool]:
        result = each.result
        # A job that never finished only echoes whatever stopped it.
        return result.verdict.rank, _CAUSE_ORDER[result.cause], "not_finished" in result.details

    return min(found, key=rank)


def _host_finding(host: str, found: list[Observation], blame: Blame | None) -> Result:
    lead = _most_telling(found)
    result, sentences = lead.result, []
    is_own_state = lead.conclusive and lead.result.check in ("host", "link")
    if blame and not is_own_state and (blame.cause or not lead.conclusive):
        port, cause = blame.port, blame.cause.value if blame.cause else result.cause
        message = f"{port} {_SYMPTOM.get(cause, 'is at fault')}. {blame.reason} First seen in {result.message}"
        result = replace(result, message=message, host=host, device=port.device, port=port.port, cause=cause)
    elif not lead.conclusive:
        # The host's own trouble is the cause, whatever its peers made of it.
        own = _most_telling([each for each in found if each.conclusive]).result
        result = replace(own, verdict=result.verdict)
    elif lead.result.details.get("receiver", host) != host:
        sentences.append(f"No host gets the multicast of {host} intact, while they do get each other's.")
    if advice := _ADVICE.get(result.cause):
        sentences.append(advice)
    return _fold(result, found, sentences)


def _path_finding(found: list[Observation], retests: Retests) -> Result:
    """Failures that no single host explains name no host."""
    lead = _most_telling(found)
    result, reasons = lead.result, []
    if len({end.host for each in found for end in each.ends}) > 1:
        result = replace(result, host=None, device=None, port=None)
    if result.verdict is Verdict.FAIL and is_open_failure(lead):
        reasons.append(retests.explain_unblamed(lead.ends))
    elif result.verdict is Verdict.FAIL:
        reasons.append("Several hosts fail alike, so look at the network between them.")
    return _fold(result, found, reasons)


def _fold(result: Result, found: list[Observation], sentences: list[str]) -> Result:
    details: dict[str, Any] = {
        **result.details,
        "checks": sorted({each.result.check for each in found}),
        "symptom_count": len(found),
        "symptoms": [
            {key: getattr(each.result, key) for key in ("check", "verdict", "cause", "message")}
            for each in sorted(found, key=lambda each: each.result.verdict.rank)[:_MOST_SYMPTOMS]
        ],
    }
    if lost := sum(each.result.details.get("lost_packets", 0) for each in found):
        details["lost_packets"] = lost
    if len(found) > 1:
        total = f"; {lost:,} packets were lost in all" if result.cause == Cause.LOSS and lost > 1 else ""
        sentences = [*sentences, f"This finding stands for {len(found):,} results{total}."]
    own_causes = {each.result.cause for each in found if each.conclusive} - {result.cause, Cause.UNDETERMINED, None}
    if own_causes:
        sentences = [*sentences, f"It also shows {' and '.join(sorted(map(str, own_causes)))}."]
    message = result.message if result.message.endswith((".", ".)")) or not sentences else f"{result.message}."
    return replace(result, message=" ".join([message, *sentences]), details=details)
