"""Reach hosts through Ansible: start a playbook, and call nodes from within one of its tasks."""
