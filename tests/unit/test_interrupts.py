"""Interrupts that come one upon another, as real signals to a real process."""

import errno
import subprocess
import sys
import textwrap
from contextlib import nullcontext
from unittest.mock import Mock

import pytest

from rdmacheck.engine import Target
from rdmacheck.validation import direct
from rdmacheck.validation.play import gather

PRELUDE = """
import os, signal, sys
from rdmacheck.support import interrupts
interrupts.handle_interrupts()
def press():
    os.kill(os.getpid(), signal.SIGINT)
"""


def run(code):
    program = PRELUDE + textwrap.dedent(code)
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)


def test_an_interrupt_waits_until_the_run_is_kept():
    done = run("""
        try:
            with interrupts.held("keeping the run"):
                press(); press()
                print("kept")
        except KeyboardInterrupt:
            print("unwound")
    """)
    assert (done.stdout, done.stderr) == ("kept\nunwound\n", "rdmacheck: one moment: keeping the run\n" * 2)


def test_agents_that_cannot_be_stopped_are_named_and_the_evidence_is_still_kept(tmp_path):
    done = run(f"""
        from pathlib import Path
        from rdmacheck.plan import Plan
        from rdmacheck.validation.ending import see_through
        from rdmacheck.validation.session import Session

        def stop_agents():
            press()
            print("still stopping")
            interrupts.GRACE_SECONDS = 0
            press()
            print("not reached")

        session = Session(Path({str(tmp_path)!r}), say=lambda text: (print(text), "may still" in text and press()))
        session.begin(Plan(), ["gpu1", "gpu2"], "")
        run = see_through(session, press, stop_agents)
        print(list(run.hosts), run.finished)
    """)
    first, second, warning, kept = done.stdout.splitlines()
    assert (first.partition(":")[0], second, kept) == ("Interrupted", "still stopping", "['gpu1', 'gpu2'] None")
    assert warning.startswith("Agents may still be running on gpu[1-2]. By ")
    assert "interrupt again to skip it" in done.stderr


@pytest.mark.parametrize("was_interrupted", [False, True])
def test_an_interrupt_while_the_connections_close_does_not_cost_the_run(was_interrupted):
    done = run(f"""
        import contextlib
        from unittest.mock import Mock
        from rdmacheck.plan import Plan
        from rdmacheck.validation import direct

        @contextlib.contextmanager
        def open_fleet(*_):
            yield Mock(hosts=["gpu1"], run=lambda *_: [])
            press()
            print("closed")

        interrupts.GRACE_SECONDS = 0
        direct.open_fleet, direct._send_traffic = open_fleet, lambda *_: {was_interrupted} and press()
        run = direct.gather_nodes(None, Plan(), dry_run=False, on_event=None)
        press()  # The demo still has its lab to take down.
        print(list(run.hosts), run.finished)
    """)
    assert done.stdout == "closed\n['gpu1'] None\n", done.stderr


@pytest.mark.parametrize("round_number", [1, 2])
def test_an_interrupt_while_a_soak_judges_a_round_does_not_cost_that_round(round_number):
    done = run(f"""
        from rdmacheck.evidence.run import Run
        from rdmacheck.validation import soak

        def judge(run, plain=soak.judge, rounds=[]):
            rounds.append(run)
            if len(rounds) == {round_number}:
                press()
            return plain(run)

        soak.judge, soak._SHORTEST_ROUND_SECONDS = judge, 0
        one_round = Run(id="test", started=soak.now(), finished=soak.now(), plan=dict(), hosts=dict())
        run = soak.soak(lambda: one_round, 3600, lambda _tally: None)
        print(run.soak.rounds, run.finished)
    """)
    assert done.stdout == f"{round_number} None\n", done.stderr


def test_a_terminal_that_hangs_up_can_still_be_written_to():
    code = """
        import pty
        master, slave = pty.openpty()
        os.dup2(slave, 1), os.dup2(slave, 2)
        interrupts.handle_interrupts()
        os.close(master)
        try:
            os.kill(os.getpid(), signal.SIGHUP)
        except KeyboardInterrupt:
            print("results", flush=True), print("progress", file=sys.stderr, flush=True)
            sys.exit(130)
    """
    assert run(code).returncode == 130


def test_progress_that_cannot_be_shown_does_not_cost_the_run(monkeypatch):
    def on_event(_event):
        raise OSError(errno.EIO, "the terminal is gone")

    fleet = Mock(hosts=["gpu1"], run=lambda *_: [], variable=lambda *_: None)
    monkeypatch.setattr(direct, "open_fleet", lambda *_: nullcontext(fleet))
    assert gather(Target(nodes=("gpu1",)), on_event=on_event).finished
