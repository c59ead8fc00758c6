"""Audit testinfra hosts, and assert that they are healthy."""

import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from rdmacheck.audit import Policy, Snapshot, audit, load_policy, load_snapshot, parse_policy
from rdmacheck.audit.folding import describe
from rdmacheck.audit.sources.hosts import Collection
from rdmacheck.engine.bundle import NodeError
from rdmacheck.engine.testinfra.fleet import call, host_name, host_variables
from rdmacheck.evidence.snapshot import Host, assemble, failed_host, host_from_record
from rdmacheck.results import Result, Verdict, overall

_AT_ONCE = 32

PolicyLike = Policy | Mapping[str, Any] | str | os.PathLike[str] | None
SnapshotLike = Snapshot | str | os.PathLike[str] | None


def _listed(given: Sequence[str] | str | None) -> tuple[str, ...]:
    return tuple(given.split(",") if isinstance(given, str) else given or ())


def _read(host: Any, variables: Mapping[str, Any], include: Sequence[str], exclude: Sequence[str], pause: bool) -> Host:
    collection = Collection(
        _listed(include or variables.get("rdmacheck_audit_include")),
        _listed(exclude or variables.get("rdmacheck_audit_exclude")),
        pause,
    )
    try:
        record = host_from_record(call(host, "counters.snapshot:collect", collection.arguments())["host"])
    except NodeError as error:
        record = failed_host(str(error))
    record.groups = [group for group in variables.get("group_names", ()) if group not in ("all", "ungrouped")]
    record.policy = variables.get("rdmacheck_policy")
    return record


def take_snapshot(
    hosts: Iterable[Any], *, include: Sequence[str] = (), exclude: Sequence[str] = (), pause_counters: bool = False
) -> Snapshot:
    """Read the hosts at once. Over `ansible://`, their groups, policies and exclusions come from the inventory."""
    known = [(host, host_variables(host)) for host in hosts]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        records = list(pool.map(lambda pair: _read(pair[0], pair[1], include, exclude, pause_counters), known))
    groups = sorted({group for _, variables in known for group in variables.get("groups", ())})
    by_name = {host_name(host): record for (host, _), record in zip(known, records, strict=True)}
    # A test may well take one host and hold it against the whole fleet's baseline.
    return assemble(by_name, groups or None, limit=",".join(by_name))


def audit_hosts(hosts: Iterable[Any], *, baseline: SnapshotLike = None, policy: PolicyLike = None) -> list[Result]:
    """`baseline` is a snapshot or its file; `policy` is a file, or the same keys as a dictionary.

    Over `ansible://`, the inventory's `rdmacheck_audit_baseline` and `rdmacheck_audit_policy` apply as in the role.
    """
    hosts = list(hosts)
    variables = host_variables(hosts[0]) if hosts else {}
    baseline = baseline or variables.get("rdmacheck_audit_baseline") or None
    if isinstance(baseline, str | os.PathLike):
        baseline = load_snapshot(Path(baseline))
    if isinstance(policy, str | os.PathLike):
        policy = load_policy(Path(policy))
    elif isinstance(policy, Mapping):
        policy = parse_policy(dict(policy))
    inherited = load_policy(*map(Path, _listed(variables.get("rdmacheck_audit_policy"))))
    return audit(take_snapshot(hosts), baseline, inherited.then(policy or Policy()))


def assert_healthy(
    hosts: Iterable[Any], *, baseline: SnapshotLike = None, policy: PolicyLike = None, allow_warnings: bool = True
) -> list[Result]:
    """Fail, showing the findings, if the audit's verdict is fail or unknown. Returns the results."""
    __tracebackhide__ = True
    results = audit_hosts(hosts, baseline=baseline, policy=policy)
    verdict = overall(results)
    if verdict.exit_status or (verdict is Verdict.WARN and not allow_warnings):
        findings = describe(result for result in results if result.verdict is not Verdict.PASS)
        raise AssertionError("\n".join([f"The audit's verdict is {verdict}.", *findings]))
    return results
