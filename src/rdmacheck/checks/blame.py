"""Decide which end of a failed pair is at fault, from how each end fared against a good port."""

from collections import defaultdict
from dataclasses import dataclass

from rdmacheck.checks.case import Case, Cause, Observation, named
from rdmacheck.evidence.run import PerftestJob, PortId, TransferJob
from rdmacheck.results import Verdict

_PAIR_JOBS = (TransferJob, PerftestJob)


@dataclass(frozen=True)
class Blame:
    port: PortId
    #: How we know, as a sentence.
    reason: str
    #: What the retest showed, where it tells more than the first failure did.
    cause: Cause | None = None


def is_retest(observation: Observation) -> bool:
    return observation.job is not None and observation.job.retest_of is not None


def is_open_failure(observation: Observation) -> bool:
    """A pair failed or hung, and the evidence does not say through which end."""
    result = observation.result
    failed = result.verdict is Verdict.FAIL or result.details.get("not_finished") in ("deadline", "device")
    return failed and not observation.conclusive and isinstance(observation.job, _PAIR_JOBS)


class Retests:
    def __init__(self, case: Case, observations: list[Observation]) -> None:
        self._case = case
        retests: dict[tuple[PortId, PortId], list[Observation]] = defaultdict(list)
        for observation in filter(is_retest, observations):
            assert observation.job is not None
            suspect = observation.job.retest_of or observation.ends[0]
            retests[suspect, next((end for end in observation.ends if end != suspect), suspect)].append(observation)
        self._failed_at_first = {
            end for found in observations if is_open_failure(found) and not is_retest(found) for end in found.ends
        }
        passed = [pair for pair, found in retests.items() if not any(each.is_bad for each in found)]
        #: Ports that passed a whole retest, on either side of it.
        self.cleared = {port for pair in passed for port in pair}
        reached = {end for each in observations if _made_a_round_trip(case, each) for end in each.ends}
        self.blamed: dict[PortId, Blame] = {}
        for (suspect, partner), found in retests.items():
            if failures := [each for each in found if is_open_failure(each)]:
                for port, reason in self._at_fault(suspect, partner, failures):
                    # Silence between the two says nothing of a port that gets through to others, if its peer does not.
                    is_bystander = port in reached and not {suspect, partner} <= reached
                    refined = (reason, None) if is_bystander else self._refine(reason, found)
                    self.blamed.setdefault(port, Blame(port, *refined))

    def _at_fault(self, suspect: PortId, partner: PortId, failures: list[Observation]) -> list[tuple[PortId, str]]:
        def trust(port: PortId) -> tuple[bool, bool]:
            return port in self.cleared, port not in self._failed_at_first

        if suspect == partner:
            return [(suspect, "It fails on its own loopback.")]
        if trust(suspect) != trust(partner) and not {suspect, partner} <= self.cleared:
            bad, good = sorted((suspect, partner), key=trust)
            return [(bad, f"It failed a retest against {good.host}, which is sound with others.")]
        if suspect in self.cleared:
            return []
        unreached = dict.fromkeys(port for failure in failures for port in failure.toward)
        reason = "Packets to it go missing; with no sound port to retest against, their sender is not ruled out."
        return [(port, reason) for port in unreached]

    def _refine(self, reason: str, retests: list[Observation]) -> tuple[str, Cause | None]:
        """The first retest sends small packets, and ordinary UDP beside them. The second repeats what failed."""
        probe, *repeats = retests
        records = self._case.records_of(probe.job) if probe.job else []
        if _moved_nothing(self._case, probe):
            if all(record and record.plain_udp for record in records):
                advice = "Look for a firewall rule or switch ACL on UDP 4791."
                return f"{reason} No RoCE packet gets through, while other UDP does. {advice}", Cause.BLOCKED_PORT
            advice = "Check that its firewall lets UDP 4791 in, then the route and the VLAN."
            return f"{reason} No RoCE packet gets through, and no other UDP was seen to. {advice}", Cause.UNDETERMINED
        large = [each for each in repeats if isinstance(each.job, TransferJob) and each.job.mtu > 1024 < each.job.size]
        if not probe.is_bad and any(_moved_nothing(self._case, each) and each.toward for each in large):
            advice = "Something on its path has a smaller MTU than the ports do."
            return f"{reason} Small packets get through and large ones do not. {advice}", Cause.MTU_MISMATCH
        return reason, None

    def explain_unblamed(self, ends: tuple[PortId, ...]) -> str:
        if set(ends) <= self.cleared:
            hosts = named(end.host for end in ends)
            return f"Each of {hosts} passed a retest, so the fault has gone or lies on the path between them."
        return "The evidence does not say which end is at fault."


def _made_a_round_trip(case: Case, observation: Observation) -> bool:
    job = observation.job
    if not isinstance(job, TransferJob) or job.transport != "rc" or job.ends[0] == job.ends[1]:
        return False
    requester = case.records_of(job)[0]
    return bool(requester and requester.completed)


def _moved_nothing(case: Case, observation: Observation) -> bool:
    if not isinstance(observation.job, TransferJob) or observation.result.verdict is not Verdict.FAIL:
        return False
    records = case.records_of(observation.job)
    if observation.job.transport == "rc":
        return bool(records[0] and records[0].completed == 0 and "retry_exc_err" in records[0].errors)
    return bool(records[1] and records[1].verified == 0 and observation.job.count >= 8)
