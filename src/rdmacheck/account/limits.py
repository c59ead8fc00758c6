"""What a job is held to: the policy's keys for each host, and the defaults where it sets none."""

import math
from dataclasses import dataclass

from rdmacheck.account.troubles import Trouble, trouble_of
from rdmacheck.audit.policy.rules import HostRules, Policy, Rulebook
from rdmacheck.counters.readings import Reading
from rdmacheck.evidence.snapshot import Snapshot

#: By default a port may count one resend or drop for each so many packets.
_PACKETS_PER_LOSS = 1_000_000
_HOUR = 3600
#: One error in a second is no evidence of 3,600 an hour.
_SHORTEST_WINDOW = 60


@dataclass(frozen=True)
class Limit:
    """How far one counter may rise during the job."""

    most: float
    is_policy: bool = False


class Limits:
    """Raises InputError if the policy names a counter or a group that does not exist."""

    def __init__(self, policy: Policy, snapshot: Snapshot) -> None:
        self.rulebook = Rulebook(policy, snapshot)
        self._rules = {name: self.rulebook.for_host(name) for name in snapshot.hosts}

    def of(self, host: str) -> HostRules:
        return self._rules.get(host) or HostRules()

    def strictest(self, key: str) -> float | None:
        """A key for the whole job, where groups may differ."""
        values = [rules.job[key] for rules in self._rules.values() if key in rules.job]
        return (max if key.startswith("min_") else min)(values, default=None)

    def named_counters(self) -> set[str]:
        return {name for rules in self._rules.values() for name in (*rules.maximum, *rules.per_hour)}


def limit_for(reading: Reading, rules: HostRules, seconds: float, packets: int | None) -> Limit | None:
    """A limit on the counter itself comes first, then the policy's for its kind, then the default."""
    hours = max(seconds, _SHORTEST_WINDOW) / _HOUR
    if rules.limits(reading.name):
        hourly = rules.per_hour.get(reading.name, math.inf) * hours
        return Limit(min(rules.maximum.get(reading.name, math.inf), hourly), is_policy=True)
    trouble, counter = trouble_of(reading), reading.counter
    if trouble is None or counter is None:
        return None
    if trouble.policy_key in rules.job:
        return Limit(rules.job[trouble.policy_key], is_policy=True)
    if counter.per_hour in (None, math.inf):
        return Limit(math.inf)
    if counter.category == "gave_up":
        return Limit(0)
    if trouble in (Trouble.RESENDS, Trouble.DROPS) and packets is not None:
        return Limit(packets // _PACKETS_PER_LOSS)
    return Limit((counter.per_hour or 0) * hours)
