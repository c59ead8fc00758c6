"""Run a validation on a fleet that this process drives itself. In a play, the role's tasks take the same steps."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from rdmacheck.engine import Event, Target
from rdmacheck.engine.fleet import Fleet
from rdmacheck.engine.reach import open_fleet
from rdmacheck.evidence.run import Run
from rdmacheck.plan import Plan
from rdmacheck.support.owner import owner_of
from rdmacheck.validation.session import Session


def gather_from(fleet: Fleet, plan: Plan) -> Run:
    with _begun(fleet, plan) as session:
        _send_traffic(session, fleet, announce=lambda _step: None)
        return session.finish()


def gather_nodes(target: Target, plan: Plan, *, dry_run: bool, on_event: Callable[[Event], None] | None) -> Run:
    """`play.gather` for a node set."""

    def announce(step: str) -> None:
        if on_event:
            on_event(Event("task", step))

    with open_fleet(target, on_event) as fleet, _begun(fleet, plan) as session:
        if dry_run:
            announce("Survey the ports")
            session.survey(fleet)
            session.schedule()
            return session.finish()
        try:
            _send_traffic(session, fleet, announce)
        except KeyboardInterrupt:
            return session.finish(interrupted=True)
        return session.finish()


@contextlib.contextmanager
def _begun(fleet: Fleet, plan: Plan) -> Iterator[Session]:
    with tempfile.TemporaryDirectory(prefix="rdmacheck-run-") as folder:
        session = Session(Path(folder))
        session.begin(plan, fleet.hosts, owner_of(os.getpid()))
        yield session


def _send_traffic(session: Session, fleet: Fleet, announce: Callable[[str], None]) -> None:
    """The steps are announced by the names of the role's tasks."""
    rounds = (
        (session.schedule, "Send the traffic", "Collect the evidence"),
        (session.schedule_retests, "Retest each end of a failed pair against a good port", "Collect the retests"),
    )
    try:
        announce("Survey the ports and start the agents")
        session.start(fleet)
        for schedule, sending, collecting in rounds:
            if not schedule():
                break
            announce(sending)
            session.submit(fleet)
            announce(collecting)
            session.collect(fleet)
    finally:
        announce("Stop the agents")
        session.stop(fleet)
