"""A job that failed, or never started, fails whatever the counters say."""

import shlex
import signal
from collections.abc import Iterator

from rdmacheck.evidence.job import Ending
from rdmacheck.results import Cause, Fact, Result, Verdict

_LONGEST_COMMAND = 60


class Ended(Fact, frozen=True):
    command: list[str]
    #: Below zero, the signal that killed it. None if it never started.
    status: int | None


def check_ending(ending: Ending) -> Iterator[Result]:
    facts = (Ended(ending.command, None if ending.error else ending.status),) if ending.command else ()
    if ending.error or ending.status:
        yield Result("command", Verdict.FAIL, _failure(ending), cause=Cause.JOB_FAILED, facts=facts)
    elif ending.is_interrupted:
        text = "The job was interrupted, so the figures cover only a part of it."
        yield Result("command", Verdict.UNKNOWN, text, cause=Cause.JOB_FAILED, facts=facts)
    elif ending.command:
        yield Result("command", Verdict.PASS, f"{_quoted(ending.command)} ended with status 0.", facts=facts)


def _failure(ending: Ending) -> str:
    if not ending.command:
        return f"The job failed: {ending.error}"
    command = _quoted(ending.command)
    if ending.error:
        return f"{command} could not be started: {ending.error}. Check its name and its path on this machine."
    if ending.status < 0:
        names = {each.value: each.name for each in signal.Signals}
        return f"{command} was killed by {names.get(-ending.status, f'signal {-ending.status}')}."
    return f"{command} ended with status {ending.status}."


def _quoted(command: list[str]) -> str:
    line = shlex.join(command)
    return f"`{line}`" if len(line) <= _LONGEST_COMMAND else f"`{line[: _LONGEST_COMMAND - 3]}...`"
