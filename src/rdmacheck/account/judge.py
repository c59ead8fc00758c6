"""From a job's record to its results and figures. It is pure, so a saved record can be judged again anywhere."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime

from rdmacheck.account.checks.balance import check_balance
from rdmacheck.account.checks.ending import check_ending
from rdmacheck.account.checks.peers import check_peers
from rdmacheck.account.checks.readings import check_aliases, check_readings
from rdmacheck.account.checks.rises import check_rises
from rdmacheck.account.checks.transport import check_transport
from rdmacheck.account.figures import JobFigures, figures_of
from rdmacheck.account.limits import Limits
from rdmacheck.account.measured import MeasuredJob
from rdmacheck.account.meters import MeteredHost
from rdmacheck.audit import Policy, parse_policy
from rdmacheck.audit.checks.waivers import apply_waivers
from rdmacheck.evidence.job import JobRecord
from rdmacheck.results import Cause, Result, Verdict, worst_first


@dataclass(frozen=True)
class JudgedJob:
    record: JobRecord
    figures: JobFigures
    #: Worst first.
    results: list[Result]


def judge_job(record: JobRecord) -> JudgedJob:
    """A wrong policy raises InputError."""
    job, limits = MeasuredJob(record.before, record.after), Limits(_policy(record), record.before)
    # Waivers expire by the job's date, and not by the day on which it is judged.
    today = (record.before.time or datetime.now(UTC)).astimezone(UTC).date()
    results = list(check_ending(record.ending))
    results += check_transport(job, record.min_bytes, limits.strictest("max_ip_share"))
    rises = list(check_rises(job, limits, today))
    is_lossy = any(each.cause is Cause.LOSS and each.verdict is Verdict.FAIL for each in rises)
    results += [check_balance(job, limits.strictest("max_outside_share"), has_failed_for_loss=is_lossy), *rises]
    results += check_peers(job, limits.strictest("min_peer_share"))
    results += check_aliases(job.aliases)
    for host in job.hosts:
        results += _of_host(host, record, limits, today)
    return JudgedJob(record, figures_of(job), worst_first(results))


def _policy(record: JobRecord) -> Policy:
    policy = Policy()
    for document in record.policy:
        policy = policy.then(parse_policy(document, "the job's policy"))
    return policy


def _of_host(host: MeteredHost, record: JobRecord, limits: Limits, today: date) -> Iterator[Result]:
    rules, cards = limits.of(host.name), {card.name: card for card in host.cards}
    for result in check_readings(host, rules, was_seen_to_reset=host.name in record.reset_between_samples):
        yield apply_waivers(result, rules.waivers, cards, today)
