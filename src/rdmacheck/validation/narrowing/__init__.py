"""Narrow a validation to a few suspects and their peers: what failed in an earlier run, or the hosts of a limit."""
