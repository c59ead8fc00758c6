"""`validate --retest` and `--peers`: choose the few hosts to test."""

import dataclasses
from pathlib import Path

from rdmacheck.cli.progress import progress
from rdmacheck.engine import Target
from rdmacheck.errors import InputError
from rdmacheck.evidence.run import Run
from rdmacheck.nightly.saved import open_report
from rdmacheck.plan import Plan, parse_plan
from rdmacheck.validation.narrowing.failures import failures_of
from rdmacheck.validation.narrowing.scope import Hosts, Scope, scope_of_hosts, scope_of_retest, sound_hosts
from rdmacheck.validation.play import gather

_NO_TRAFFIC = {"workloads": [], "multicast": [], "pma": False}


def with_peers(target: Target, plan: Plan | None, peers: str) -> Scope:
    progress("Survey the hosts to test")
    survey = gather(target, plan, dry_run=True)
    wider, offered = _survey_peers(target, peers)
    return scope_of_hosts(wider, survey, offered)


def for_retest(target: Target, path: Path, peers: str | None) -> Scope | None:
    """None where nothing failed."""
    earlier = open_report(path)
    if earlier.run is None:
        raise InputError(f"{path}: it holds no validation to repeat")
    run, results = earlier.run, earlier.parts["validation"]
    if not failures_of(run, results):
        return None
    only = _survey(target, "Survey the hosts of --limit").hosts if target.limit else None
    target, offered = _survey_peers(target, peers) if peers is not None else (target, None)
    failures = failures_of(run, results, only, offered)
    return scope_of_retest(target, failures, offered) if failures else None


def _survey(target: Target, step: str) -> Run:
    progress(step)
    return gather(target, parse_plan(_NO_TRAFFIC), dry_run=True)


def _survey_peers(target: Target, peers: str) -> tuple[Target, Hosts]:
    """A target that reaches the peers too, and those of them that are sound."""
    if not peers.strip():
        raise InputError("--peers names no host")
    offering = dataclasses.replace(target, limit=None if peers == "all" else peers)
    if target.nodes and peers != "all":
        # Imported here, so that a run with an inventory does not depend on ClusterShell's configuration.
        from rdmacheck.engine.clustershell.nodeset import select

        offering = dataclasses.replace(target, nodes=select([peers]), limit=None)
        target = dataclasses.replace(target, nodes=tuple(dict.fromkeys((*target.nodes, *offering.nodes))))
    return target, sound_hosts(_survey(offering, "Survey the peers"))
