"""Run salloc or srun out of reach of Ctrl-C, and so that it cannot outlive this process."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence

#: Nothing is ever written to the standard input, so `read` returns when we close it or are killed.
_WATCHED = """
exec 3<&0
( (trap '' TERM; read line <&3; sleep "$1"; kill -TERM 0; sleep "$2"; kill -KILL 0) >/dev/null 2>&1 & )
shift 2
exec "$@" 3<&-
"""


class TiedProcess:
    """Once released it has `grace` seconds to end by itself, and then `last_words` after SIGTERM.

    `on_line` gets its output, and then None.
    """

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        on_line: Callable[[str | None], None],
        grace: int,
        last_words: int = 2,
    ) -> None:
        theirs, ours = os.pipe()
        self._lifeline = open(ours, "wb")  # noqa: SIM115 - it lasts as long as the process
        self._grace, self._last_words = grace, last_words
        self._deadline = 0.0
        with open(theirs, "rb") as stdin:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHED, "rdmacheck", str(grace), str(last_words), *command],
                cwd="/",
                env=environment,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                start_new_session=True,
            )
        threading.Thread(target=self._read, args=(on_line,), daemon=True).start()

    def release(self) -> None:
        if not self._lifeline.closed:
            self._deadline = time.monotonic() + self._grace
            self._lifeline.close()

    def close(self, *, is_stuck: bool = False) -> None:
        """One that `is_stuck` will not end by itself, so it gets no grace."""
        self.release()
        grace = 0.0 if is_stuck else max(0.0, self._deadline - time.monotonic())
        for seconds, stop in (grace, signal.SIGTERM), (self._last_words, signal.SIGKILL):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(seconds)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, stop)
        self._process.wait()

    def _read(self, on_line: Callable[[str | None], None]) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                on_line(line.rstrip("\n"))
        on_line(None)
