"""What a cross-node fixture returns."""

import os
from pathlib import Path

import pytest

from rdmacheck.checks.judge import judge
from rdmacheck.evidence.run import Run
from rdmacheck.evidence.store import save_run
from rdmacheck.reports.lines import result_lines
from rdmacheck.results import Result, Verdict
from rdmacheck.results.folding import fold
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
        for result in fold(self.results):
            lines += result_lines([result])
            if result.verdict.is_bad:
                lines += [f"    {printable(line)}" for fact in result.facts for line in fact.evidence(result)]
        return "\n".join(lines)

    def assert_passed(self, *, allow_warnings: bool = True) -> "Outcome":
        """Fail the test with the evidence. Skip it, with the reason, where the devices lack all that it asks for."""
        __tracebackhide__ = True
        about_devices = [result for result in self.results if result.check != "run"]
        if about_devices and all(result.verdict is Verdict.SKIP for result in about_devices):
            pytest.skip(" ".join(result.message for result in fold(about_devices)))
        if not self or (self.verdict is Verdict.WARN and not allow_warnings):
            raise AssertionError(str(self))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run for `rdmacheck report`."""
        save_run(self.run, Path(path))
