"""Run a validation on a fleet that this process drives itself. In a play, the role's tasks take the same steps."""

import os
import tempfile
from pathlib import Path

from rdmacheck.engine.fleet import Fleet
from rdmacheck.evidence.run import Run
from rdmacheck.plan import Plan
from rdmacheck.support.owner import owner_of
from rdmacheck.validation.session import Session


def gather_from(fleet: Fleet, plan: Plan) -> Run:
    with tempfile.TemporaryDirectory(prefix="rdmacheck-run-") as folder:
        session = Session(Path(folder))
        session.begin(plan, fleet.hosts, owner_of(os.getpid()))
        try:
            session.start(fleet)
            for schedule in (session.schedule, session.schedule_retests):
                if not schedule():
                    break
                session.submit(fleet)
                session.collect(fleet)
        finally:
            session.stop(fleet)
        return session.finish()
