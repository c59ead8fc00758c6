"""Ways to reach hosts. Each is a `fleet.Fleet` over an engine that sites already run."""

from typing import TYPE_CHECKING, Any

from rdmacheck.engine.target import Event, Target

if TYPE_CHECKING:
    from rdmacheck.engine.ansible.playbook import run_playbook

__all__ = ["Event", "Target", "run_playbook"]


def __getattr__(name: str) -> Any:
    """An audit of this host runs before every job, so it loads no engine."""
    if name != "run_playbook":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rdmacheck.engine.ansible.playbook import run_playbook

    return run_playbook
