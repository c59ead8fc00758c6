"""Reach a node set through ClusterShell, with no inventory and no Ansible."""
