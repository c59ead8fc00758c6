"""Weigh all the jobs that one subnet was dealt into.

A job may hold a single port from behind a bad switch, and alone it would blame that port. The port's other job, or a
second try among all such ports, shows that they still hear their neighbours.
"""

from collections import defaultdict
from dataclasses import replace

import msgspec

from rdmacheck.checks.case import Case, Conclusion, Doubt, Observation
from rdmacheck.counters.port import PortId
from rdmacheck.results import Cause, Verdict
from rdmacheck.results.facts import Unproven
from rdmacheck.scenarios.multicast import wording
from rdmacheck.scenarios.multicast.dealing import evenly
from rdmacheck.scenarios.multicast.facts import Deliveries
from rdmacheck.scenarios.multicast.hearing import Hearing
from rdmacheck.scenarios.multicast.job import Dealing, MulticastJob
from rdmacheck.scenarios.multicast.phases import multicast_phases


def weigh_dealt_jobs(case: Case, observations: list[Observation]) -> list[Observation]:
    kept = []
    by_subnet: dict[Dealing, list[Observation]] = defaultdict(list)
    for each in observations:
        if isinstance(dealing := _job_of(each).dealing, Dealing):
            by_subnet[dealing].append(each)
        else:
            kept.append(each)
    return kept + [each for found in by_subnet.values() for each in _weighed(case, found)]


def _weighed(case: Case, found: list[Observation]) -> list[Observation]:
    """A split is nobody's fault, and nor is a silence that several ports meet in only one of their jobs."""
    jobs = list({_job_of(each).id: _job_of(each) for each in found}.values())
    ports = {end for job in jobs for end in job.ends}
    # The same for every group that is tried among these ports.
    path = (min(ports), len(ports))
    found = [replace(each, path=path) if each.is_bad else each for each in found]
    if not jobs[0].roll_call:
        return found
    hearing = Hearing(case, jobs)
    if hearing.is_split:
        return _as_one_split(found, hearing)
    if hearing.has_gaps and not any(each.is_bad for each in found):
        return [*found, _of_gaps(case, jobs[0], hearing)]
    return _doubting_the_cut_off(_without_blame(found, _failing_on_one_path(found)), jobs, hearing)


def _job_of(observation: Observation) -> MulticastJob:
    if not isinstance(observation.job, MulticastJob):
        raise TypeError("not an observation of multicast")
    return observation.job


def _is_drop(observation: Observation) -> bool:
    return observation.result.cause is Cause.MULTICAST_DROP


def _blamed_for_drop(observation: Observation) -> PortId | None:
    if not (observation.conclusive and _is_drop(observation)):
        return None
    return next(end for end in observation.ends if end.place == observation.result.place)


def _without_blame(found: list[Observation], cleared: set[PortId]) -> list[Observation]:
    return [replace(each, conclusive=False) if _blamed_for_drop(each) in cleared else each for each in found]


def _as_one_split(found: list[Observation], hearing: Hearing) -> list[Observation]:
    """A port that hears others and is not heard, or the reverse, has a fault of its own besides."""
    cleared = hearing.cut_off.union(*hearing.groups)
    found = _without_blame(found, cleared)
    for index, each in enumerate(found):
        if _is_drop(each) and not each.conclusive:
            # The first of a finding's results speaks for it.
            text = wording.split_subnet(_job_of(each).planned_group, hearing.groups, hearing.cut_off)
            found[index] = replace(each, result=replace(each.result, message=text))
            break
    return found


def _failing_on_one_path(found: list[Observation]) -> set[PortId]:
    """Ports that had a sound job, and silence in the other. One alone is likelier at fault than a path is."""
    blamed, lossy = set(), set()
    for each in found:
        if port := _blamed_for_drop(each):
            blamed.add(port)
            if _lost_only_some(each):
                lossy.add(port)
    bad_jobs = {_job_of(each).id for each in found if each.result.verdict is Verdict.FAIL}
    passed_jobs = {_job_of(each).id: each.ends for each in found if each.result.verdict is Verdict.PASS}
    had_a_sound_job = {end for job, ends in passed_jobs.items() if job not in bad_jobs for end in ends}
    cleared = (blamed - lossy) & had_a_sound_job
    return cleared if len(cleared) > 1 else set()


def _lost_only_some(observation: Observation) -> bool:
    return any(0 < count.distinct < count.expected for count in observation.result.require(Deliveries).queue_pairs)


def _doubting_the_cut_off(found: list[Observation], jobs: list[MulticastJob], hearing: Hearing) -> list[Observation]:
    """Ports that are cut off both ways may share a switch, until they have been tried with each other."""
    first_blame = {port: each for each in reversed(found) if (port := _blamed_for_drop(each)) in hearing.cut_off}
    second_tries = (each for each in found if _job_of(each).is_second_try and _job_of(each).roll_call)
    tried = {end for each in second_tries if _is_drop(each) for end in each.ends}
    doubted = [port for port in hearing.missed_by if port in first_blame and port not in tried]
    if len(first_blame) < 2 or not doubted:
        return found
    behaviours = {end: behaviour for job in jobs for end, behaviour in zip(job.ends, job.behaviours, strict=True)}
    doubts = {}
    for ends in evenly(doubted, max(len(job.ends) for job in jobs)):
        own = [behaviours[end] for end in ends]
        job = _job_of(first_blame[ends[0]])
        together = msgspec.structs.replace(job, ends=ends, behaviours=own, phases=multicast_phases(own))
        doubts[id(first_blame[ends[0]])] = Doubt(together, is_superseded=False)
    unproven = set(doubted)
    return [_unproven(each, doubts.get(id(each))) if _blamed_for_drop(each) in unproven else each for each in found]


def _unproven(observation: Observation, doubt: Doubt | None) -> Observation:
    result = replace(observation.result, facts=(*observation.result.facts, Unproven(proven=False)))
    return replace(observation, result=result, doubt=doubt)


def _of_gaps(case: Case, job: MulticastJob, hearing: Hearing) -> Observation:
    text = wording.not_joined(hearing.groups)
    return case.observe("multicast", job.planned_group, Conclusion(Verdict.UNKNOWN, text), [])
