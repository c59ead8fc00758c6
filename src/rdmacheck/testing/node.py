"""One testinfra host's RDMA ports."""

from collections.abc import Callable
from typing import Any

import msgspec

from rdmacheck.engine.testinfra.fleet import call, host_name, host_variables
from rdmacheck.errors import InputError
from rdmacheck.evidence.ports import Port
from rdmacheck.evidence.run import PortSurvey
from rdmacheck.results import Result
from rdmacheck.testing.audit import PolicyLike, SnapshotLike, assert_healthy
from rdmacheck.validation.session import ENTRIES, HostSettings


class Node:
    """Every call reads the host afresh, and none sends traffic."""

    def __init__(self, host: Any) -> None:
        self.host = host
        self.name = host_name(host)

    def __repr__(self) -> str:
        return f"<rdma on {self.name}>"

    def ports(self) -> list[Port]:
        """Each has `id`, `is_active`, `driver.name`, and in `survey` its MTU, GIDs and counters."""
        variable: Callable[[str], Any] = host_variables(self.host).get
        found = call(self.host, ENTRIES["surveyed"], {"devices": list(HostSettings.from_variables(variable).devices)})
        return [Port(self.name, survey) for survey in msgspec.convert(found["ports"], list[PortSurvey])]

    def counters(self, device: str | None = None, port: int = 1) -> dict[str, int]:
        """A port's counters as `folder/name`, by default the first device's. One that cannot be read is absent."""
        found = next((each for each in self.ports() if device in (None, each.id.device) and each.id.port == port), None)
        if found is None:
            raise InputError(f"{self.name} has no RDMA port {device or '*'}/{port}")
        folders = found.survey.counters.items()
        return {f"{folder}/{name}": value for folder, counters in folders for name, value in counters.values.items()}

    def assert_healthy(
        self, *, baseline: SnapshotLike = None, policy: PolicyLike = None, allow_warnings: bool = True
    ) -> list[Result]:
        """Audit the host's counters, and fail the test with the findings."""
        __tracebackhide__ = True
        return assert_healthy([self.host], baseline=baseline, policy=policy, allow_warnings=allow_warnings)
