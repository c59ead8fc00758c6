"""Ask a program on this machine, with a deadline."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence


def ask(
    command: Sequence[str], seconds: float, folder: str | None = None, environment: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Raises `subprocess.TimeoutExpired`. Unlike `subprocess.run`, it then ends the program's children too."""
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            output, complaints = process.communicate(timeout=seconds)
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    return subprocess.CompletedProcess(command, process.returncode, output, complaints)
