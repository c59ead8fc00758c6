"""One testinfra host's RDMA ports."""

from typing import Any

from rdmacheck.engine.testinfra.fleet import TestinfraFleet, host_name
from rdmacheck.errors import InputError
from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.results import Result
from rdmacheck.testing.audit import PolicyLike, SnapshotLike, assert_healthy
from rdmacheck.validation.agents import SURVEY, HostSettings, Survey


class Node:
    """Every call reads the host afresh, and none sends traffic."""

    def __init__(self, host: Any) -> None:
        self.host = host
        self.name = host_name(host)

    def __repr__(self) -> str:
        return f"<rdma on {self.name}>"

    def ports(self) -> list[SurveyedPort]:
        """Each has `id`, `is_active`, `driver.name`, and in `survey` its MTU, GIDs and counters."""
        fleet = TestinfraFleet([self.host])
        (reply,) = fleet.run(SURVEY, {self.name: HostSettings.of(fleet, self.name).for_survey})
        if reply.error:
            raise type(reply.error)(f"{self.name} could not be read: {reply.error}") from None
        return [SurveyedPort(self.name, survey) for survey in reply.read(Survey).ports]

    def counters(self, device: str | None = None, port: int = 1) -> dict[str, int]:
        """A port's counters as `folder/name`, by default the first device's. One that cannot be read is absent."""
        found = next((each for each in self.ports() if device in (None, each.id.device) and each.id.port == port), None)
        if found is None:
            raise InputError(f"{self.name} has no RDMA port {device or '*'}/{port}")
        return found.counters.by_path

    def assert_healthy(
        self, *, baseline: SnapshotLike = None, policy: PolicyLike = None, allow_warnings: bool = True
    ) -> list[Result]:
        """Audit the host's counters, and fail the test with the findings."""
        __tracebackhide__ = True
        return assert_healthy([self.host], baseline=baseline, policy=policy, allow_warnings=allow_warnings)
