"""A listing of counters, for people and for programs."""
