"""What differs between two runs, nights or snapshots: findings, counters and behaviour."""
