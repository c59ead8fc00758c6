"""Run the user's command as if rdmacheck were not there: with the same input, output, environment and signals."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence

from rdmacheck.evidence.job import Ending

_STOPS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)
#: Batch systems send these to ask a job for a checkpoint.
_NOTICES = (signal.SIGUSR1, signal.SIGUSR2)
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)


def run_command(command: Sequence[str]) -> Ending:
    """Wait for it to end, however long that takes. Call it from the main thread."""
    # An argument that is not UTF-8 cannot be stored as it is.
    words = [word.encode(errors="backslashreplace").decode() for word in command]
    process: subprocess.Popen[bytes] | None = None
    received: list[int] = []

    def pass_on(number: int, _frame: object) -> None:
        received.append(number)
        # A terminal signals the command itself, and to mpirun a second Ctrl-C means something else.
        if process and not (number in _FROM_KEYBOARD and _is_in_foreground()):
            process.send_signal(number)

    with _handling(pass_on):
        try:
            started = subprocess.Popen(command, close_fds=False)
        except OSError as error:
            return Ending(words, error=error.strerror or str(error))
        missed, process = list(received), started
        for number in missed:
            process.send_signal(number)
        status = process.wait()
    return Ending(words, status, is_interrupted=any(number in _STOPS for number in received))


@contextlib.contextmanager
def _handling(handler: Callable[[int, object], None]) -> Iterator[None]:
    """A signal that is ignored, as under nohup, stays ignored for the command too."""
    wanted = (number for number in (*_STOPS, *_NOTICES) if signal.getsignal(number) != signal.SIG_IGN)
    earlier = {number: signal.signal(number, handler) for number in wanted}
    try:
        yield
    finally:
        for number, restored in earlier.items():
            signal.signal(number, restored)


def _is_in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
