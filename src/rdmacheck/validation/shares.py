"""Deal a schedule out: each host gets its own jobs, and the addresses of its own peers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import msgspec

from rdmacheck.evidence.ports import ports_of
from rdmacheck.evidence.run import Job, Run
from rdmacheck.plan import Plan
from rdmacheck.validation.agents import PEER_TIMEOUT_SECONDS, Agent, Share
from rdmacheck.validation.schedule import deadline_for


def shares(plan: Plan, run: Run, jobs: list[Job], agents: Mapping[str, Agent], every_host: bool) -> Iterator[Share]:
    """With `every_host`, an agent that has no job gets an empty share."""
    jobs_by_host: dict[str, list[Job]] = defaultdict(list, {host: [] for host in agents if every_host})
    for job in jobs:
        for host in dict.fromkeys(end.host for end in job.ends if end.host in agents):
            jobs_by_host[host].append(job)
    ports = ports_of(run) if plan.nftables else {}
    deadline = deadline_for(plan, jobs)
    for host, own_jobs in jobs_by_host.items():
        ends = {end for job in own_jobs for end in job.ends}
        uncounted = [end for end in ends if plan.nftables and end.host == host and not ports[end].has_byte_counters]
        yield Share(
            host,
            jobs=[{**msgspec.to_builtins(job), "seed": run.id} for job in own_jobs],
            peers={end.host: agents[end.host].endpoint for end in ends if end.host in agents},
            deadline=deadline,
            peer_timeout=PEER_TIMEOUT_SECONDS,
            nftables=[f"{end.device}/{end.port}" for end in uncounted],
            optional_counters=list(plan.optional_counters),
        )
