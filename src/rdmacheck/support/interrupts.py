"""Ctrl-C, however often it is pressed, must not cost the clean-up or the evidence.

The first interrupt unwinds the program. Further ones wait until that has had some time. Only the command handles
signals in this way: in any other program, `held` does nothing.
"""

import contextlib
import os
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass

GRACE_SECONDS = 10
_STDOUT, _STDERR = 1, 2


@dataclass
class _State:
    #: When an interrupt last unwound the program.
    raised_at: float | None = None
    #: What is being done that no interrupt may cut short.
    doing: str | None = None
    is_pending: bool = False
    #: The streams that were terminals at the start.
    terminals: tuple[int, ...] = ()


_state = _State()


def handle_interrupts() -> None:
    """SIGTERM and SIGHUP unwind as Ctrl-C does. An ignored signal (nohup) stays ignored."""
    _state.terminals = tuple(filter(os.isatty, (_STDOUT, _STDERR)))
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) in (signal.SIG_DFL, signal.default_int_handler):
            signal.signal(stop, _on_signal)


@contextlib.contextmanager
def held(doing: str) -> Iterator[None]:
    """A first interrupt takes effect when the block has ended. A further one has nothing left to do by then."""
    outer, _state.doing = _state.doing, doing
    try:
        yield
    finally:
        _state.doing = outer
    if _state.is_pending and _state.raised_at is None and outer is None:
        _unwind()


def hold_until_exit(doing: str) -> None:
    """For a program that has been interrupted, and has only its evidence left to keep."""
    _state.doing = doing


def _on_signal(*_: object) -> None:
    _replace_lost_terminal()
    if _state.doing:
        _state.is_pending = True
        _say(f"one moment: {_state.doing}")
    elif _state.raised_at is not None and (left := _state.raised_at + GRACE_SECONDS - time.monotonic()) > 0:
        _say(f"cleaning up; if that has not ended in {left:.0f} s, interrupt again to skip it")
    else:
        _unwind()


def _replace_lost_terminal() -> None:
    """After a hang-up every write to it fails, which would end the clean-up at its first line of progress."""
    for stream in _state.terminals:
        if not os.isatty(stream):
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream)


def _unwind() -> None:
    _state.raised_at = time.monotonic()
    raise KeyboardInterrupt


def _say(text: str) -> None:
    # Python's own streams must not be entered from a signal, and whoever read a pipe may be gone.
    with contextlib.suppress(OSError):
        os.write(_STDERR, f"rdmacheck: {text}\n".encode())
