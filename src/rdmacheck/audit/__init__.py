"""Judge a snapshot of a fleet's counters. `audit` is pure, so a saved snapshot can be judged again anywhere."""

from rdmacheck.audit.judge import audit
from rdmacheck.audit.policy import Policy, load_policy, parse_policy
from rdmacheck.audit.snapshot import Snapshot
from rdmacheck.audit.storage import load_snapshot, save_snapshot

__all__ = ["Policy", "Snapshot", "audit", "load_policy", "load_snapshot", "parse_policy", "save_snapshot"]
