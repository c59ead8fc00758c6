"""Audit testinfra hosts, and assert that they are healthy."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rdmacheck.audit import Policy, Snapshot, audit, load_policy, load_snapshot, parse_policy
from rdmacheck.audit.sources.hosts import Collection, snapshot_fleet
from rdmacheck.engine.testinfra.fleet import TestinfraFleet
from rdmacheck.reports.lines import audit_lines
from rdmacheck.results import Result, Verdict, overall
from rdmacheck.results.folding import fold
from rdmacheck.support.text import split_at_commas

PolicyLike = Policy | Mapping[str, Any] | str | os.PathLike[str] | None
SnapshotLike = Snapshot | str | os.PathLike[str] | None


def take_snapshot(
    hosts: Iterable[Any],
    *,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    pause_counters: bool = False,
    ip_counters: bool = False,
) -> Snapshot:
    """Read the hosts at once. Over `ansible://`, their groups, policies and exclusions come from the inventory."""
    fleet, collections = TestinfraFleet(hosts), {}
    for name in fleet.hosts:
        included = split_at_commas(include or fleet.variable(name, "rdmacheck_audit_include"))
        excluded = split_at_commas(exclude or fleet.variable(name, "rdmacheck_audit_exclude"))
        collections[name] = Collection(included, excluded, pause_counters, ip_counters=ip_counters)
    return snapshot_fleet(fleet, collections)


def audit_hosts(hosts: Iterable[Any], *, baseline: SnapshotLike = None, policy: PolicyLike = None) -> list[Result]:
    """`baseline` is a snapshot or its file; `policy` is a file, or the same keys as a dictionary.

    Over `ansible://`, the inventory's `rdmacheck_audit_baseline` and `rdmacheck_audit_policy` apply as in the role.
    """
    hosts = list(hosts)
    baseline = baseline or _variable(hosts, "rdmacheck_audit_baseline") or None
    if isinstance(baseline, str | os.PathLike):
        baseline = load_snapshot(Path(baseline))
    whole_policy = policy_for(hosts, policy)
    return audit(take_snapshot(hosts), baseline, whole_policy)


def policy_for(hosts: Sequence[Any], policy: PolicyLike) -> Policy:
    """The inventory's `rdmacheck_audit_policy`, and then the test's own."""
    if isinstance(policy, str | os.PathLike):
        policy = load_policy(Path(policy))
    elif isinstance(policy, Mapping):
        policy = parse_policy(dict(policy))
    inherited = load_policy(*map(Path, split_at_commas(_variable(hosts, "rdmacheck_audit_policy"))))
    return inherited.then(policy or Policy())


def _variable(hosts: Sequence[Any], name: str) -> Any:
    fleet = TestinfraFleet(hosts[:1])
    return fleet.variable(fleet.hosts[0], name) if hosts else None


def assert_healthy(
    hosts: Iterable[Any], *, baseline: SnapshotLike = None, policy: PolicyLike = None, allow_warnings: bool = True
) -> list[Result]:
    """Fail, showing the findings, if the audit's verdict is fail or unknown. Returns the results."""
    __tracebackhide__ = True
    results = audit_hosts(hosts, baseline=baseline, policy=policy)
    verdict = overall(results)
    if verdict.exit_status or (verdict is Verdict.WARN and not allow_warnings):
        findings = audit_lines(fold(result for result in results if result.verdict is not Verdict.PASS))
        raise AssertionError("\n".join([f"The audit's verdict is {verdict}.", *findings]))
    return results
