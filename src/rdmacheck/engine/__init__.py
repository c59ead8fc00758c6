"""Ways to reach hosts. Each is a `fleet.Fleet` over an engine that sites already run."""

from rdmacheck.engine.ansible.playbook import Event, Target, run_playbook

__all__ = ["Event", "Target", "run_playbook"]
