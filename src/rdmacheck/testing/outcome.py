"""What a cross-node fixture returns."""

import os
from pathlib import Path

import pytest

from rdmacheck.checks.judge import judge
from rdmacheck.evidence.run import Run
from rdmacheck.evidence.store import save_run
from rdmacheck.reports.summary import condense, result_lines
from rdmacheck.results import Result, Verdict
from rdmacheck.support.text import printable


class Outcome:
    """A run and its results. It is true when the verdict is pass or warn, and shows the evidence as its text."""

    def __init__(self, run: Run) -> None:
        self.run = run
        judgement = judge(run)
        self.results: list[Result] = judgement.results
        self.verdict: Verdict = judgement.verdict

    def __bool__(self) -> bool:
        return self.verdict.exit_status == 0

    def __repr__(self) -> str:
        return f"<{self.verdict}: {printable(self.results[0].message)}>"

    def __str__(self) -> str:
        lines = [f"The verdict is {self.verdict}."]
        for result in condense(self.results):
            lines += result_lines([result])
            if result.verdict.exit_status and result.verdict is not Verdict.SKIP:
                lines += [f"    {printable(line)}" for line in _evidence(result)]
        return "\n".join(lines)

    def assert_passed(self, *, allow_warnings: bool = True) -> "Outcome":
        """Fail the test with the evidence. Skip it, with the reason, where the devices lack all that it asks for."""
        __tracebackhide__ = True
        about_devices = [result for result in self.results if result.check != "run"]
        if about_devices and all(result.verdict is Verdict.SKIP for result in about_devices):
            pytest.skip(" ".join(result.message for result in condense(about_devices)))
        if not self or (self.verdict is Verdict.WARN and not allow_warnings):
            raise AssertionError(str(self))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run for `rdmacheck report`."""
        save_run(self.run, Path(path))


def _evidence(result: Result) -> list[str]:
    details = result.details
    lines = []
    for side, counted in details.get("counted", {}).items():
        due = details["predicted"][side]
        figures = ", ".join(f"{name} {'absent' if value is None else f'{value:,}'}" for name, value in counted.items())
        host = details["from" if side == "requester" else "to"]
        lines.append(f"{side} {host} was due to send {due['packets']:,} packets, {due['bytes']:,} bytes: {figures}")
        lines.append(
            f"  counters: {', '.join(f'{name} {delta:+,}' for name, delta in details['deltas'][side].items())}"
        )
    for cell in details.get("queue_pairs", ()):
        lines.append(
            "{phase_name}, {sender} sends: queue pair {queue_pair} ({role}) "
            "got {copies} copies of {distinct} messages, and was due {expected}".format(**cell)
        )
    lines += [f"{name}: {answer['fields']}" for name, answer in details.get("answers", {}).items()]
    symptoms = details.get("symptoms", ())
    return lines + [f"- {symptom['message']}" for symptom in symptoms if len(symptoms) > 1]
