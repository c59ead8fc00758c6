"""Judge a snapshot of a fleet's counters. `audit` is pure, so a saved snapshot can be judged again anywhere."""

from rdmacheck.audit.judge import audit
from rdmacheck.audit.policy.rules import Policy, load_policy, parse_policy
from rdmacheck.audit.sources.files import load_snapshot, save_snapshot
from rdmacheck.evidence.snapshot import Snapshot

__all__ = ["Policy", "Snapshot", "audit", "load_policy", "load_snapshot", "parse_policy", "save_snapshot"]
