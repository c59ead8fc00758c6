"""Run a validation on a fleet that this process drives itself. In a play, the role's tasks take the same steps."""

import contextlib
import os
from collections.abc import Callable

from rdmacheck.engine import Event, Target
from rdmacheck.engine.fleet import Fleet
from rdmacheck.engine.reach import open_fleet
from rdmacheck.evidence.run import Run
from rdmacheck.plan import Plan
from rdmacheck.support.owner import owner_of
from rdmacheck.support.scratch import scratch_folder
from rdmacheck.validation.ending import open_session, see_through
from rdmacheck.validation.session import Session


def gather_from(fleet: Fleet, plan: Plan) -> Run:
    with scratch_folder("rdmacheck-run-") as folder:
        session = Session(folder)
        session.begin(plan, fleet.hosts, owner_of(os.getpid()))
        try:
            _send_traffic(session, fleet, announce=lambda _step: None)
        finally:
            session.stop(fleet)
        return session.finish()


def gather_nodes(target: Target, plan: Plan, *, dry_run: bool, on_event: Callable[[Event], None] | None) -> Run:
    """`play.gather` for a node set."""

    def announce(step: str) -> None:
        if on_event:
            on_event(Event("task", step))

    def stop_agents() -> None:
        announce("Stop the agents")
        session.stop(fleet)

    def work() -> None:
        try:
            _send_traffic(session, fleet, announce)
        except Exception:
            stop_agents()
            raise
        stop_agents()

    with contextlib.ExitStack() as opened:
        fleet = opened.enter_context(open_fleet(target, on_event))
        session = opened.enter_context(open_session(on_event))
        session.begin(plan, fleet.hosts, owner_of(os.getpid()))
        if dry_run:
            announce("Survey the ports")
            session.survey(fleet)
            session.schedule()
            return session.finish()
        return see_through(session, work, stop_agents, opened.close)


def _send_traffic(session: Session, fleet: Fleet, announce: Callable[[str], None]) -> None:
    """The steps are announced by the names of the role's tasks."""
    rounds = (
        (session.schedule, "Send the traffic", "Collect the evidence"),
        (session.schedule_retests, "Retest each end of a failed pair against a good port", "Collect the retests"),
    )
    announce("Survey the ports and start the agents")
    session.start(fleet)
    for schedule, sending, collecting in rounds:
        if not schedule():
            break
        announce(sending)
        session.submit(fleet)
        announce(collecting)
        session.collect(fleet)
