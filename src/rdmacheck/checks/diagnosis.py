"""Fold failures into findings: one for each place at fault, with the cause that best explains the rest."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from rdmacheck.checks import wording
from rdmacheck.checks.blame import Blame, Retests, is_open_failure
from rdmacheck.checks.case import Case, Observation
from rdmacheck.checks.unfinished import Omitted, Unfinished
from rdmacheck.results import Cause, Fact, HostPlace, Result, Verdict, worst_first
from rdmacheck.results.facts import FailedTests, Loss, Symptom, Symptoms, Unproven, lost_packets

#: A finding lists this many of its symptoms. The saved run keeps them all.
_MOST_SYMPTOMS = 50

ByPlace = dict[HostPlace, list[Observation]]


class Received(Fact, frozen=True):
    """Where a group's traffic was judged, which need not be the host at fault."""

    receiver: str


def diagnose(case: Case, observations: list[Observation]) -> list[Result]:
    """The findings, then every result that is not part of one.

    A failure belongs to the host or port that it convicts; else to a fault of the fabric that explains it; else to an
    end of its job that does; else to its path.
    """
    of_fabric, others = fabric_faults(observations)
    retests = Retests(others)
    blames = {case.scope(port.place): blame for port, blame in retests.blamed.items()}
    broken = broken_places(case, others) | set(blames)
    by_place = _convictions(case, others)
    by_path: dict[Hashable, list[Observation]] = defaultdict(list)
    rest = []
    for each in others:
        if not each.is_bad and not each.is_retest:
            rest.append(each.result)
        if not each.is_bad or each.conclusive:
            continue
        if place := _explaining_end(case, each, broken, by_place):
            by_place[place].append(each)
        else:
            by_path[_path_of(each)].append(each)
    findings = [_standing_for(found, found[0].result, []) for found in of_fabric]
    findings += [_host_finding(place.host, found, blames.get(place)) for place, found in by_place.items()]
    findings += [_path_finding(found, retests) for found in by_path.values()]
    return sorted(findings, key=_gravity) + rest


def fabric_faults(observations: list[Observation]) -> tuple[list[list[Observation]], list[Observation]]:
    """Each fault beyond any one host, followed by the failures that it explains; and all other observations."""
    faults = [[each] for each in observations if each.explains and each.is_bad]
    others: list[Observation] = []
    for each in observations:
        if each.explains and each.is_bad:
            continue
        explaining = (found for found in faults if _is_explained_by(found[0], each))
        next(explaining, others).append(each)
    return faults, others


def _is_explained_by(fault: Observation, other: Observation) -> bool:
    return other.is_bad and not other.conclusive and fault.explains is not None and fault.explains(other)


def broken_places(case: Case, observations: list[Observation]) -> set[HostPlace]:
    """The hosts and ports whose own state explains the failure of any job that they took part in."""
    broken = set()
    for place, found in _convictions(case, observations).items():
        # Our transfers agree on an MTU, so a mismatch does not make them fail.
        if any(each.is_own_state and each.result.cause is not Cause.MTU_MISMATCH for each in found):
            broken.add(place)
    return broken


def _convictions(case: Case, observations: list[Observation]) -> ByPlace:
    by_place: ByPlace = defaultdict(list)
    for each in observations:
        if each.is_bad and each.conclusive and isinstance(each.result.place, HostPlace):
            by_place[case.scope(each.result.place)].append(each)
    return by_place


def _explaining_end(case: Case, failure: Observation, broken: set[HostPlace], by_place: ByPlace) -> HostPlace | None:
    """An end of the job that is broken, or else one that is already known to fail in the same way."""
    # Where both ends are bad, a loss belongs to the one that packets did not reach.
    places = [case.scope(end.place) for end in (*failure.toward, *failure.ends)]
    for place in places:
        if place in broken:
            return place
    for place in places:
        for known in by_place.get(place, ()):
            if known.conclusive and _accounts_for(known.result, failure.result):
                return place
    return None


def _accounts_for(known: Result, failure: Result) -> bool:
    if omitted := failure.fact(Omitted):
        return known.cause is omitted.cause
    return (known.verdict, known.cause) == (failure.verdict, failure.cause)


def _path_of(observation: Observation) -> Hashable:
    """Equal for the failures that make one finding."""
    unfinished = observation.result.fact(Unfinished)
    if unfinished and unfinished.was_cut_short:
        return Unfinished
    return observation.path or frozenset(observation.ends) or id(observation)


def _gravity(result: Result) -> tuple[int, int]:
    return result.verdict.rank, (result.cause or Cause.UNDETERMINED).rank


def _most_telling(found: list[Observation]) -> Observation:
    # A job that never finished only echoes whatever stopped it.
    return min(found, key=lambda each: (_gravity(each.result), each.result.fact(Unfinished) is not None))


def _host_finding(host: str, found: list[Observation], blame: Blame | None) -> Result:
    """Led by the host's own state; else by its retest, where that adds something; else by what convicts it."""
    lead = _most_telling(found)
    result, sentences = lead.result, []
    if blame and not lead.is_own_state and (blame.cause not in (None, result.cause) or not lead.conclusive):
        cause = blame.cause or result.cause
        message = wording.blamed(blame.port, cause, blame.reason, result.message)
        result = replace(result, message=message, place=blame.port.place, cause=cause)
    elif not lead.conclusive:
        # The host's own trouble is the cause, whatever its peers made of it.
        own = _most_telling([each for each in found if each.conclusive])
        result = replace(own.result, verdict=result.verdict)
    elif (received := result.fact(Received)) and received.receiver != host:
        sentences.append(wording.unheard(host))
    facts = [fact for fact in result.facts if not isinstance(fact, Unproven)]
    if not _is_proven(found, blame):
        facts.append(Unproven(proven=False))
    if result.cause in wording.ADVICE:
        sentences.append(wording.ADVICE[result.cause])
    return _standing_for(found, replace(result, facts=tuple(facts)), sentences)


def _is_proven(found: list[Observation], blame: Blame | None) -> bool:
    if blame and blame.is_proven:
        return True
    return any(each.conclusive and each.result.fact(Unproven) is None for each in found)


def _path_finding(found: list[Observation], retests: Retests) -> Result:
    """Failures that no single host explains name no host."""
    lead = _most_telling(found)
    result = lead.result
    if len({end.host for each in found for end in each.ends}) > 1:
        result = replace(result, place=None)
    if result.verdict is not Verdict.FAIL:
        return _standing_for(found, result, [])
    if not is_open_failure(lead):
        return _standing_for(found, result, [wording.FAIL_ALIKE])
    if retests.cleared.issuperset(lead.ends):
        return _standing_for(found, result, [wording.both_cleared(lead.ends)])
    return _standing_for(found, result, [wording.EITHER_END])


def _standing_for(found: list[Observation], lead: Result, sentences: list[str]) -> Result:
    results = worst_first(each.result for each in found)
    symptoms = [Symptom(each.check, each.verdict, each.cause, each.message) for each in results[:_MOST_SYMPTOMS]]
    facts = [*lead.facts, Symptoms(sorted({each.check for each in results}), len(results), symptoms)]
    facts.append(_failed_tests([each for each in found if not each.is_retest]))
    if lost := sum(map(lost_packets, results)):
        facts.append(Loss(lost))
    if len(results) > 1:
        sentences.append(wording.stands_for(len(results), lead.cause, lost))
    if other_causes := {each.result.cause for each in found if each.conclusive} - {lead.cause, Cause.UNDETERMINED}:
        sentences.append(wording.also_shows(other_causes))
    return replace(lead, message=wording.followed_by(lead.message, sentences), facts=tuple(facts))


def _failed_tests(found: list[Observation]) -> FailedTests:
    pairs = dict.fromkeys((each.ends[0].place, each.ends[1].place) for each in found if len(each.ends) == 2)
    return FailedTests(frozenset(each.result.test for each in found if each.job), tuple(pairs))
