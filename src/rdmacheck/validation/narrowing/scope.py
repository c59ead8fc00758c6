"""The hosts and the plan of a narrowed run."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from rdmacheck.checks.case import Case
from rdmacheck.checks.health import check_health
from rdmacheck.engine import Event, Target
from rdmacheck.errors import InputError
from rdmacheck.evidence.run import HostEvidence, Run
from rdmacheck.plan import Plan, PlannedWorkload, parse_plan
from rdmacheck.plan.focus import Focus, Suspect
from rdmacheck.support import hostlist
from rdmacheck.validation.narrowing.failures import Failures
from rdmacheck.validation.narrowing.peers import choose_peers
from rdmacheck.validation.play import gather

Hosts = Mapping[str, HostEvidence]


@dataclass(frozen=True)
class Scope:
    target: Target
    plan: Plan | None
    #: These take the place of the target's limit.
    hosts: tuple[str, ...] = ()

    def gather(self, *, dry_run: bool = False, on_event: Callable[[Event], None] | None = None) -> Run:
        limit = ",".join(map(only, self.hosts)) or self.target.limit
        try:
            return gather(dataclasses.replace(self.target, limit=limit), self.plan, dry_run=dry_run, on_event=on_event)
        except InputError as error:
            if unknown := next((host for host in self.hosts if only(host) in str(error)), None):
                raise InputError(
                    f"'{unknown}' is not in the {'node set' if self.target.nodes else 'inventory'}"
                ) from None
            raise


def only(host: str) -> str:
    """A pattern for just this host. Ansible would read a plain name as a group or a wildcard."""
    return "~" + "".join(re.escape(c) if c.isalnum() or c in "-._" else f"\\U{ord(c):08x}" for c in host) + "$"


def sound_hosts(survey: Run) -> dict[str, HostEvidence]:
    """Those that answered, and whose ports show nothing wrong."""
    bad = {each.result.host for each in check_health(Case(survey)) if each.is_bad}
    return {name: host for name, host in survey.hosts.items() if name not in bad}


def scope_of_hosts(target: Target, survey: Run, offered: Hosts) -> Scope:
    """The hosts of a survey, with its plan, against some of the offered peers."""
    peers = _peers_among(offered, survey.hosts, survey.hosts, survey.hosts)
    focus = Focus(suspects=tuple(Suspect(host=host) for host in survey.hosts))
    plan = parse_plan(survey.plan).model_copy(update={"focus": focus})
    return Scope(target, plan, (*survey.hosts, *sorted(peers)))


def scope_of_retest(target: Target, failures: Failures, offered: Hosts | None = None) -> Scope:
    """The peers are hosts that were good in that run, unless others are offered."""
    run, focus = failures.run, failures.focus
    plan = parse_plan({**run.plan, "focus": None}, f"the plan of run {run.id}").model_copy(update={"focus": focus})
    if failures.needs_every_host:
        if offered is not None and (others := set(run.hosts) - set(offered) - failures.doubted):
            raise InputError(
                f"a fault of the fabric needs all the run's hosts, and --peers lacks {hostlist.fold(others)}"
            )
        return Scope(target, plan, tuple(run.hosts))
    tested = {each.host for each in focus.suspects} | {end[0] for pair in focus.pairs for end in pair}
    suspects = [host for host in run.hosts if host in tested & failures.doubted]
    if offered is None:
        good = [host for host in run.hosts if host not in failures.doubted]
        # With no good host, any other is better than loopback.
        peers = choose_peers(suspects, good or [host for host in run.hosts if host not in tested], run.hosts)
    else:
        peers = _peers_among(offered, suspects, failures.doubted, run.hosts)
    workloads = tuple(each for each in plan.workloads if _concerns(each, suspects or tested))
    plan = plan.model_copy(update={"workloads": workloads})
    hosts = tested | peers | failures.witnesses
    return Scope(target, plan, tuple(sorted(hosts | _hosts_named(plan, run.hosts, hosts))))


def _peers_among(offered: Hosts, suspects: Iterable[str], doubted: Collection[str], known: Hosts) -> set[str]:
    candidates = [host for host in offered if host not in doubted]
    if not candidates:
        raise InputError("--peers offers no host, beside those under test, that answers and whose ports are healthy")
    return choose_peers(suspects, candidates, {**known, **offered})


def _concerns(workload: PlannedWorkload, hosts: Collection[str]) -> bool:
    return workload.source is None or workload.source in hosts or workload.destination in hosts


def _hosts_named(plan: Plan, hosts: Collection[str], chosen: Collection[str]) -> set[str]:
    """Those that the plan cannot do without: its workloads' ends, its senders, and one for each pattern of members."""
    named = {host for each in plan.workloads for host in (each.source, each.destination) if host}
    for group in plan.multicast:
        for pattern in group.senders:
            named.update(_matching(hosts, pattern))
        for pattern in group.members:
            named.update(_matching(chosen, pattern) or _matching(hosts, pattern)[:1])
    return named


def _matching(hosts: Iterable[str], pattern: str) -> list[str]:
    return [host for host in hosts if hostlist.matches(host, pattern)]
