"""Account for whatever a test does: `with rdma_cluster.account() as job:`."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from rdmacheck.account.figures import JobFigures
from rdmacheck.account.judge import JudgedJob
from rdmacheck.account.recording import Reader, Recording, least_bytes
from rdmacheck.audit import Policy
from rdmacheck.errors import InputError
from rdmacheck.evidence.job import Ending, JobRecord
from rdmacheck.evidence.store import save_run
from rdmacheck.reports.formats import FORMATS
from rdmacheck.reports.report import Report
from rdmacheck.results import Result, Verdict
from rdmacheck.support.text import printable


class Job:
    """Filled in when the `with` block ends. It is true when the verdict is pass or warn."""

    def __init__(self) -> None:
        self._report: Report | None = None

    def finish(self, record: JobRecord) -> None:
        self._report = Report.of_job(record)

    @property
    def _finished(self) -> Report:
        if self._report is None:
            raise InputError("the job is still running: ask for its figures after the `with` block")
        return self._report

    @property
    def _judged(self) -> JudgedJob:
        assert self._finished.job is not None
        return self._finished.job

    @property
    def figures(self) -> JobFigures:
        """Of the whole job, with those of its `hosts`, `rails` and `ports`."""
        return self._judged.figures

    @property
    def results(self) -> list[Result]:
        return self._finished.results

    @property
    def verdict(self) -> Verdict:
        return self._finished.verdict

    def __bool__(self) -> bool:
        return self.verdict.exit_status == 0

    def __repr__(self) -> str:
        return f"<{self.verdict}: {printable(self.results[0].message)}>" if self._report else "<job, still running>"

    def __str__(self) -> str:
        return FORMATS["table"].write(self._report) if self._report else repr(self)

    def assert_passed(self, *, allow_warnings: bool = True) -> "Job":
        """Fail the test with the findings and the figures."""
        __tracebackhide__ = True
        if not self or (self.verdict is Verdict.WARN and not allow_warnings):
            raise AssertionError(f"The job's verdict is {self.verdict}.\n{self}")
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run for `rdmacheck report`."""
        save_run(self._judged.record, Path(path))


@contextlib.contextmanager
def accounting(read: Reader, policy: Policy, min_bytes: int | str | None, sample: float | None) -> Iterator[Job]:
    """An error in the block goes on to the test, and the job is still accounted for, as one that failed."""
    least = least_bytes(min_bytes)
    recording, job, ending = Recording(read, read(), policy, least), Job(), Ending()
    try:
        with contextlib.nullcontext() if sample is None else recording.sampling(sample, read):
            yield job
    except BaseException as error:
        ending = Ending(error=printable(repr(error))[:500], is_interrupted=isinstance(error, KeyboardInterrupt))
        raise
    finally:
        job.finish(recording.finish(ending))
