"""Run the user's command when a night's findings have changed."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from typing import IO

from msgspec import Struct

from rdmacheck.nightly import news
from rdmacheck.nightly.archive import Archive, Night
from rdmacheck.nightly.settings import Settings
from rdmacheck.reports.report import Report

_WRITERS = {"json": news.as_json, "text": news.as_text}
_MOST_OUTPUT_BYTES = 4096


class Delivery(Struct):
    #: None where the command succeeded.
    problem: str | None
    #: The end of what it printed.
    output: str = ""

    @property
    def warning(self) -> str:
        return f"The on-change command {self.problem}. The night is saved, and the next will run the command again."


def deliver(settings: Settings, archive: Archive, night: Night, report: Report, untold: list[news.Untold]) -> Delivery:
    """The changes stay on record until a command has taken them and succeeded."""
    text = _WRITERS[settings.on_change_format](night, report, untold)
    variables = {"RDMACHECK_VERDICT": report.verdict.value, "RDMACHECK_NIGHT": str(night.path)}
    try:
        delivery = _run(settings.on_change, text, variables, settings.on_change_timeout)
    except (OSError, ValueError) as error:
        return Delivery(f"could not be started ({error})")
    if delivery.problem is None:
        news.clear_untold(archive)
    return delivery


def _run(command: str, text: str, variables: Mapping[str, str], seconds: float) -> Delivery:
    # Files and not pipes, which would hang on a command that does not read, or that leaves a mailer running.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
        given.write(text.encode())
        given.seek(0)
        process = subprocess.Popen(
            command,
            shell=True,
            stdin=given,
            stdout=printed,
            stderr=subprocess.STDOUT,
            env={**os.environ, **variables},
            start_new_session=True,
        )
        return Delivery(_wait_for(process, seconds), _end_of(printed))


def _wait_for(process: subprocess.Popen[bytes], seconds: float) -> str | None:
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        return f"was stopped at its deadline of {seconds:g} s"
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if status < 0:
        return f"was killed by signal {-status}"
    return f"failed with status {status}" if status else None


def _end_of(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _MOST_OUTPUT_BYTES))
    return file.read(_MOST_OUTPUT_BYTES).decode(errors="replace")
