"""Ways to reach hosts. Each is a `fleet.Fleet` over an engine that sites already run."""

from rdmacheck.engine.ansible.playbook import run_playbook
from rdmacheck.engine.target import Event, Target

__all__ = ["Event", "Target", "run_playbook"]
