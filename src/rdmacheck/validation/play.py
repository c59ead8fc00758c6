"""Run a validation on a target: through Ansible, unless it is a node set."""

import contextlib
import functools
import os
from collections.abc import Callable

from rdmacheck.engine import Event, Target, run_playbook
from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.evidence.run import Run
from rdmacheck.plan import Plan
from rdmacheck.validation.direct import gather_nodes
from rdmacheck.validation.ending import open_session, see_through


def gather(
    target: Target, plan: Plan | None = None, *, dry_run: bool = False, on_event: Callable[[Event], None] | None = None
) -> Run:
    """The evidence of one run. With no plan, the inventory's `rdmacheck_plan` or else the default applies.

    Ctrl-C stops the agents and returns the evidence so far, in a run whose `finished` is None.
    """
    on_event = on_event and functools.partial(_tell, on_event)
    if target.nodes:
        return gather_nodes(target, _within_rights(plan or Plan(), target), dry_run=dry_run, on_event=on_event)
    with contextlib.ExitStack() as opened:
        session = opened.enter_context(open_session(on_event))
        variables = {
            "rdmacheck_validate_folder": session.path,
            "rdmacheck_validate_judge": False,
            "rdmacheck_validate_dry_run": dry_run,
            **({"rdmacheck_plan": plan.to_json()} if plan else {}),
        }

        def play() -> None:
            outcome = run_playbook("validate", target, variables, on_event)
            # Trouble on a host is evidence, so a task fails only over the plan or the inventory.
            for host, complaint in (outcome.failed | outcome.unreachable).items():
                raise InputError(complaint if not session.has_begun else f"{host}: {complaint}")
            if not session.has_begun:
                raise RdmacheckError("ansible-playbook ended before the run began")

        if dry_run:
            play()
            return session.finish()
        return see_through(session, play, lambda: run_playbook("abort", target, variables, on_event), opened.close)


def _tell(on_event: Callable[[Event], None], event: Event) -> None:
    """A terminal may be gone long before its SIGHUP arrives, and a job that was disowned gets none."""
    with contextlib.suppress(OSError):
        on_event(event)


def _within_rights(plan: Plan, target: Target) -> Plan:
    """Slurm gives its user no way to become root, so PMA may be skipped unless the plan asks for it by name."""
    if target.via != "slurm" or os.geteuid() == 0 or plan.model_fields_set & {"pma", "pma_unavailable"}:
        return plan
    return plan.model_copy(update={"pma_unavailable": "skip"})
