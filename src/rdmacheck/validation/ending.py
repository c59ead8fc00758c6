"""See a validation through to its evidence, however it ends: by itself, by interrupts, or by a kill.

Run as a program on a run's folder, this saves what a killed controller left there.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from rdmacheck.engine import Event
from rdmacheck.errors import RdmacheckError
from rdmacheck.evidence.run import Run
from rdmacheck.evidence.store import interrupted_name, save_run
from rdmacheck.support.interrupts import held, hold_until_exit
from rdmacheck.support.scratch import scratch_folder
from rdmacheck.support.text import printable
from rdmacheck.validation.session import Session

_RESCUE = (sys.executable, "-P", "-m", "rdmacheck.validation.ending")
_KEEPING = "keeping the run"


@contextlib.contextmanager
def open_session(on_event: Callable[[Event], None] | None) -> Iterator[Session]:
    def say(text: str) -> None:
        if on_event:
            on_event(Event("notice", text))

    with scratch_folder("rdmacheck-run-", _RESCUE) as folder:
        yield Session(folder, say)


def see_through(
    session: Session,
    work: Callable[[], None],
    stop_agents: Callable[[], object],
    close: Callable[[], None] = lambda: None,
) -> Run:
    """`work` stops the agents itself, unless it is interrupted. `close` removes the folder and ends the connections."""
    run = _evidence(session, work, stop_agents)
    try:
        with held("cleaning up"):
            close()
    except KeyboardInterrupt:
        hold_until_exit(_KEEPING)
        run.finished = None
    return run


def _evidence(session: Session, work: Callable[[], None], stop_agents: Callable[[], object]) -> Run:
    try:
        work()
        return _finish(session, interrupted=False)
    except KeyboardInterrupt:
        if not session.has_begun:
            raise
    try:
        session.say("Interrupted: stopping the agents, and keeping the evidence so far")
        stop_agents()
    except KeyboardInterrupt:
        pass
    except RdmacheckError as error:
        session.say(f"The agents could not be stopped: {error}")
    hold_until_exit(_KEEPING)
    return _finish(session, interrupted=True)


def _finish(session: Session, *, interrupted: bool) -> Run:
    if warning := session.still_running():
        session.say(warning)
    return session.finish(interrupted=interrupted)


def _rescue(folder: Path) -> None:
    session, news = Session(folder), []
    try:
        if session.has_begun:
            run = session.finish(interrupted=True)
            news.append(session.still_running())
            save_run(run, interrupted_name(run))
            news.append(f"Saved the killed run as {interrupted_name(run)}")
        session.discard()
    except RdmacheckError as error:
        news.append(f"{error}. `rdmacheck report {folder}` shows the killed run.")
    # Whoever read the controller's output may have gone with it.
    with contextlib.suppress(OSError):
        sys.stderr.writelines(f"rdmacheck: {printable(line)}\n" for line in news if line)


if __name__ == "__main__":
    _rescue(Path(sys.argv[1]))
