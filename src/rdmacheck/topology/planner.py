"""What scenarios schedule with: the rails, the pairs of the plan's topology, and the settings that all jobs share."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from rdmacheck.evidence.ports import SurveyedPort, ports_of
from rdmacheck.evidence.run import Feature, IpVersion, Job, Omission, Run
from rdmacheck.plan import Plan
from rdmacheck.plan.focus import Focus
from rdmacheck.results import Cause
from rdmacheck.topology.focus import focused_pairs, named_ports
from rdmacheck.topology.pairs import pairs_of
from rdmacheck.topology.rails import rails_of, usable

#: What every job gets, however little it sends.
JOB_SECONDS = 120.0
_SHARED_QUIET_SECONDS = 0.25
#: Rates that even a software-emulated guest beats. They size deadlines and nothing else.
_SLOWEST_BYTES_PER_SECOND = 500_000
_SLOWEST_PACKETS_PER_SECOND = 200
_IP_VERSIONS: tuple[IpVersion, ...] = (4, 6)
_FEATURES = {"atomics": "atomics", "multicast": "multicast", "uc": "UC queue pairs", "ud": "UD queue pairs"}

PortPair = tuple[SurveyedPort, SurveyedPort]


class Planner:
    def __init__(self, plan: Plan, run: Run) -> None:
        self.plan = plan
        self.jobs: list[Job] = []
        self.omissions: list[Omission] = []
        #: The usable ports of every rail, and of those that the topology covers.
        self.all_rails = list(filter(None, map(usable, rails_of(ports_of(run).values()))))
        self.rails = self.all_rails if plan.topology == "rails" else self.all_rails[:1]
        self.pairs = [pair for rail in self.rails for pair in pairs_of(plan.topology, rail, plan.sample, plan.seed)]
        if plan.focus:
            self._narrow_to(plan.focus)

    def _narrow_to(self, focus: Focus) -> None:
        """A port that the focus names is tested whichever rail the topology would take."""
        named, others = named_ports(focus), self.all_rails[len(self.rails) :]
        self.rails = self.rails + [rail for rail in others if any(port.id in named for port in rail)]
        self.all_rails = self.rails + [rail for rail in others if rail not in self.rails]
        self.pairs = [pair for rail in self.rails for pair in focused_pairs(focus, rail)]

    @cached_property
    def rail_numbers(self) -> dict[SurveyedPort, int]:
        """Each port's place in `all_rails`."""
        return {port: number for number, rail in enumerate(self.all_rails) for port in rail}

    def add(self, job: Job) -> None:
        self.jobs.append(job)

    def skip(self, check: str, ports: Iterable[SurveyedPort], reason: str) -> None:
        """The devices lack the feature, or the plan leaves them out."""
        self.omissions.append(Omission(check, reason, tuple(port.id for port in ports), True, None))

    def warn(self, check: str, ports: Iterable[SurveyedPort], reason: str) -> None:
        """Nobody is at fault, but a pass without it would mislead."""
        self.omissions.append(Omission(check, reason, tuple(port.id for port in ports), True, None, warns=True))

    def supports(self, check: str, ports: Iterable[SurveyedPort], feature: Feature) -> bool:
        """Whether all have the feature. The check is skipped on those that do not."""
        lacking = [port for port in ports if feature in port.survey.lacks]
        for port in lacking:
            self.skip(check, [port], f"the device has no {_FEATURES[feature]}")
        return not lacking

    def miss(self, check: str, ports: Iterable[SurveyedPort], reason: str, cause: Cause | None = None) -> None:
        """It should have run, and cannot: the result is unknown."""
        self.omissions.append(Omission(check, reason, tuple(port.id for port in ports), False, cause))

    def ip_version(self, check: str, pair: PortPair) -> IpVersion | None:
        """The version for a pair to send by. With none, the check is missed."""
        if versions := shared_versions(pair):
            return versions[0]
        self.miss(check, pair, "they do not both have addresses of one IP version")
        return None


def shared_versions(ports: Sequence[SurveyedPort]) -> list[IpVersion]:
    shared = [version for version in _IP_VERSIONS if all(version in port.ip_versions for port in ports)]
    # InfiniBand addresses by LID, so one pass covers it.
    return shared[:1] if ports[0].is_infiniband else shared


def largest_mtu(ports: Iterable[SurveyedPort]) -> int:
    return min(port.survey.active_mtu for port in ports)


def traffic_seconds(size: int, count: int, mtu: int) -> float:
    return count * (size / _SLOWEST_BYTES_PER_SECOND + max(1, size // mtu) / _SLOWEST_PACKETS_PER_SECOND)


def job_settings(plan: Plan, ports: Sequence[SurveyedPort], seconds: float = 0.0, readings: int = 2) -> dict[str, Any]:
    """The fields that every job derives from its ports. `seconds` is the longest that its traffic may take."""
    rule = plan.accounting
    quiet = max(port.can.refresh_seconds for port in ports)
    if rule == "bounded":
        quiet = max(quiet, _SHARED_QUIET_SECONDS)
    if rule == "auto" and not all(port.can.is_predictable for port in ports):
        rule = "bounded"
    lifespan = max(port.survey.lifespan or 0 for port in ports) / 1000
    return {
        "ends": [port.id for port in ports],
        "quiet_seconds": quiet,
        "timeout": round(JOB_SECONDS + seconds + 3 * readings * max(quiet, lifespan), 1),
        "traffic_class": plan.traffic_class,
        "service_level": plan.service_level,
        "pkey_index": plan.pkey_index,
        "rule": rule,
    }
