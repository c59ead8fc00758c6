"""Cross-node checks on testinfra hosts. They drive the same agents and checks as the playbook."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rdmacheck.engine.testinfra.fleet import TestinfraFleet, host_name
from rdmacheck.errors import InputError
from rdmacheck.plan import Plan, load_plan, parse_plan
from rdmacheck.results import Result
from rdmacheck.support.text import suggestion
from rdmacheck.testing.audit import PolicyLike, SnapshotLike, assert_healthy, policy_for, take_snapshot
from rdmacheck.testing.job import Job, accounting
from rdmacheck.testing.outcome import Outcome
from rdmacheck.validation.direct import gather_from

_NOTHING: dict[str, Any] = {"workloads": [], "multicast": [], "pma": False}

PlanLike = Plan | Mapping[str, Any] | str | os.PathLike[str] | None


class Cluster:
    """The hosts under test. A method that sends traffic returns an `Outcome` to assert on."""

    def __init__(self, hosts: Iterable[Any]) -> None:
        self.hosts: dict[str, Any] = {host_name(host): host for host in hosts}

    @property
    def names(self) -> list[str]:
        return list(self.hosts)

    def transfer(self, source: str, destination: str, **workload: Any) -> Outcome:
        """Account for one workload: `transport`, `op`, `size`, `count`, `mtu` and `ip`, as in a plan."""
        plan = {**_NOTHING, "workloads": [{**workload, "from": source, "to": destination}]}
        return self.validate(plan, hosts=[source, destination])

    def multicast(self, group: str = Plan().multicast[0].group, **options: Any) -> Outcome:
        """Prove delivery to one group on every host: `count`, `size` and `loopback`, as in a plan."""
        return self.validate({**_NOTHING, "multicast": [{**options, "group": group}]})

    def pma(self) -> Outcome:
        """Ask every port's PMA over the wire, and hold the answer against its own counters."""
        return self.validate({**_NOTHING, "pma": True})

    def validate(self, plan: PlanLike = None, *, hosts: Sequence[str] | None = None) -> Outcome:
        """Run a plan, given as a file or as its keys, on all hosts or on some. With none, the default plan."""
        if isinstance(plan, str | os.PathLike):
            plan = load_plan(Path(plan))
        elif not isinstance(plan, Plan):
            plan = parse_plan(dict(plan or {}))
        return Outcome(gather_from(TestinfraFleet(self._chosen(hosts)), plan))

    def account(
        self,
        *,
        min_bytes: int | str | None = None,
        policy: PolicyLike = None,
        sample: float | None = None,
        hosts: Sequence[str] | None = None,
    ) -> AbstractContextManager[Job]:
        """Read the counters before and after a `with` block, as `rdmacheck account` does. Sends nothing."""
        chosen = self._chosen(hosts)
        read = functools.partial(take_snapshot, chosen, pause_counters=True, ip_counters=True)
        return accounting(read, policy_for(chosen, policy), min_bytes, sample)

    def _chosen(self, hosts: Sequence[str] | None) -> list[Any]:
        names = list(dict.fromkeys(self.hosts if hosts is None else hosts))
        for name in (name for name in names if name not in self.hosts):
            raise InputError(f"'{name}' is not among the hosts under test{suggestion(name, self.hosts)}")
        return [self.hosts[name] for name in names]

    def assert_healthy(
        self, *, baseline: SnapshotLike = None, policy: PolicyLike = None, allow_warnings: bool = True
    ) -> list[Result]:
        """Audit every host's counters, and fail the test with the findings. Sends nothing."""
        __tracebackhide__ = True
        return assert_healthy(self.hosts.values(), baseline=baseline, policy=policy, allow_warnings=allow_warnings)


@dataclass(frozen=True)
class Pair:
    """Two neighbours in a ring of the hosts under test."""

    cluster: Cluster
    source: str
    destination: str

    def transfer(self, **workload: Any) -> Outcome:
        """Account for one workload from `source` to `destination`."""
        return self.cluster.transfer(self.source, self.destination, **workload)
