"""How long work is going, on standard error: a bar on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from typing import TYPE_CHECKING

import click

from rdmacheck.support.text import printable

if TYPE_CHECKING:
    from rdmacheck.engine import Event

_STARTED = time.monotonic()
#: Between plain lines about one step.
_QUIET_SECONDS = 10


def progress(message: str) -> None:
    # While a bar is drawn, sys.stderr is a stand-in that writes above it.
    # A terminal that was hung up, or a `tee` that Ctrl-C ended, must not cost the run its clean-up.
    with contextlib.suppress(OSError):
        click.echo(f"[{time.monotonic() - _STARTED:5.1f}s] {printable(message)}", file=sys.stderr)


class _Lines:
    """Names a step once a host has really run it, and then now and again while it lasts."""

    def __init__(self) -> None:
        self._last_line = 0.0

    def update(self, step: str, done: int, total: int) -> None:
        now = time.monotonic()
        if done == 1:
            progress(step)
        elif done and now - self._last_line >= _QUIET_SECONDS:
            progress(f"{step}: {done:,} of {total:,} hosts")
        else:
            return
        self._last_line = now

    def close(self) -> None:
        pass


class _Bar:
    """One line that is redrawn, and is gone at the end."""

    def __init__(self) -> None:
        # Imported here because scripts, which have no terminal, have no use for it.
        from rich.console import Console
        from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        self._display = Progress(
            SpinnerColumn("line"),
            BarColumn(bar_width=20),
            TextColumn("{task.fields[count]}"),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._task_id = self._display.add_task("Connect to the hosts", total=None, count="")
        self._display.start()

    def update(self, step: str, done: int, total: int) -> None:
        count = f"{done:,}/{total:,} hosts" if total > 1 else ""
        # A task that rich takes to be finished would stop its clock.
        completed = min(done / total, 0.999)
        self._display.update(
            self._task_id, description=printable(step), completed=completed, total=1, count=count, refresh=not done
        )

    def close(self) -> None:
        self._display.stop()


class PlayProgress:
    """Pass as `on_event`. Counts the hosts that have done each step."""

    def __init__(self) -> None:
        self._view: _Bar | _Lines | None = None
        self._step = ""
        self._hosts = self._total = 1
        self._done: set[str] = set()
        self._quiet_until: dict[str, float] = {}

    def __call__(self, event: Event) -> None:
        if event.kind == "end":
            self._close()
        elif event.kind == "notice":
            self._pass_on(event.message)
        elif event.kind == "begin":
            self._hosts = max(event.total, 1)
        elif event.kind == "task":
            self._step = "" if event.message.startswith("Validating arguments") else event.message
            self._total, self._done = event.total or self._hosts, set()
            self._update()
        elif event.host not in self._done:
            self._done.add(event.host)
            self._update()

    def _pass_on(self, notice: str) -> None:
        """Once in a while, since every peer of a silent host reports it."""
        now = time.monotonic()
        if now >= self._quiet_until.get(notice, 0.0):
            self._quiet_until[notice] = now + _QUIET_SECONDS
            progress(notice)

    def _update(self) -> None:
        if not self._step:
            return
        self._view = self._view or (_Bar() if _can_redraw() else _Lines())
        self._view.update(self._step, len(self._done), max(self._total, len(self._done)))

    def _close(self) -> None:
        if self._view:
            self._view.close()
        self._view, self._step = None, ""


def _can_redraw() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")
