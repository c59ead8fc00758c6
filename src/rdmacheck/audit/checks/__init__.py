"""The audit's rules, each a pure function of snapshots and a policy."""
