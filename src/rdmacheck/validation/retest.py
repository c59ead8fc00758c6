"""After a pair has failed, try each of its ends against a good port to learn which is bad."""

from collections import Counter

import msgspec

from rdmacheck.checks.blame import is_open_failure
from rdmacheck.checks.case import Case
from rdmacheck.checks.diagnosis import broken_hosts
from rdmacheck.checks.judge import observe
from rdmacheck.evidence.ports import Port, rails_of
from rdmacheck.evidence.run import Job, PortId, Run, TransferJob
from rdmacheck.plan import Plan
from rdmacheck.results import Verdict
from rdmacheck.topology.pairs import in_rounds
from rdmacheck.validation.schedule import numbered, transfer_job

#: Small, so that no MTU matters, and enough each way for a loss of one in a hundred to show.
_PROBE_BYTES, _PROBE_COUNT = 64, 256


def schedule_retests(plan: Plan, run: Run) -> list[Job]:
    case = Case(run)
    observations = observe(case)
    broken = broken_hosts(observations)
    failures = [each for each in observations if is_open_failure(each) and not broken & {e.host for e in each.ends}]
    # Repeating a clear failure tells more than repeating a job that merely timed out.
    first_failure: dict[PortId, Job] = {}
    for failure in sorted(failures, key=lambda each: each.result.verdict.rank):
        for end in failure.ends:
            assert failure.job is not None
            first_failure.setdefault(end, failure.job)
    trouble = Counter(end for failure in failures for end in set(failure.ends))
    failed_pairs = {frozenset(failure.ends) for failure in failures}
    faulty_hosts = broken | {each.result.host for each in observations if each.is_bad and each.conclusive}
    proven = {end for each in observations if each.result.verdict is Verdict.PASS for end in each.ends}
    uses: Counter[PortId] = Counter()
    retests: dict[tuple[PortId, PortId], list[Job]] = {}
    for rail in rails_of(run, case.ports):
        usable = [port for port in rail if port.is_usable and port.id.host not in broken]
        for suspect in (port for port in usable if port.id in first_failure):
            failed = first_failure[suspect.id]
            partner = min(
                (port for port in usable if port is not suspect and str(failed.ip) in port.survey.gids),
                key=lambda port: (
                    frozenset((port.id, suspect.id)) in failed_pairs,
                    port.id.host in faulty_hosts,
                    trouble[port.id],
                    port.id not in proven,
                    uses[port.id],
                ),
                default=suspect,
            )
            uses[partner.id] += 1
            retests[suspect.id, partner.id] = _retest(plan, suspect, partner, failed)
    return numbered([job for pair in in_rounds(retests) for job in retests[pair]], len(run.jobs))


def _retest(plan: Plan, suspect: Port, partner: Port, failed: Job) -> list[Job]:
    """A probe, then the job that failed, with the suspect in the same role."""
    pair = (suspect, partner) if failed.ends[0] == suspect.id else (partner, suspect)
    largest_mtu = min(port.survey.active_mtu for port in pair)
    fields = {"transport": "rc", "op": "send", "ip": failed.ip, "retest_of": suspect.id, "probe": True}
    probe = transfer_job(plan, pair, _PROBE_BYTES, _PROBE_COUNT, largest_mtu, **fields)
    repeat = msgspec.structs.replace(
        failed, ends=probe.ends, retest_of=suspect.id, rule=probe.rule, quiet_seconds=probe.quiet_seconds
    )
    if isinstance(repeat, TransferJob) and repeat.mtu > largest_mtu:
        repeat.mtu = probe.mtu
        repeat.size = min(repeat.size, probe.mtu) if repeat.transport == "ud" else repeat.size
    return [probe, repeat]
