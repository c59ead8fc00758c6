"""Begin and finish a night. The role and the command both do it here, and gather the evidence in between."""

import os
from dataclasses import dataclass
from pathlib import Path

from rdmacheck.audit import load_policy
from rdmacheck.errors import RdmacheckError
from rdmacheck.evidence.store import save_run
from rdmacheck.nightly.archive import Archive, Night
from rdmacheck.nightly.keeping import advance_baseline, start_night, write_reports
from rdmacheck.nightly.lock import Lock
from rdmacheck.nightly.news import Untold, add_untold
from rdmacheck.nightly.on_change import Delivery, deliver
from rdmacheck.nightly.settings import Settings
from rdmacheck.nightly.subnet import acceptable_names
from rdmacheck.reports.report import Report
from rdmacheck.support import hostlist
from rdmacheck.support.ibnetdiscover import load_wiring
from rdmacheck.validation.session import Session


@dataclass(frozen=True)
class Ending:
    night: Night
    report: Report
    #: The names of the nights that were removed.
    pruned: list[str]
    #: None where no command was run.
    delivery: Delivery | None
    #: About the settings.
    warnings: list[str]


class Nightly:
    def __init__(self, settings: Settings, pid: int) -> None:
        """`pid` is the process that lasts as long as the run."""
        self._settings = settings
        self._archive = Archive(settings.folder)
        self.lock = Lock(self._archive.lock_file, pid)

    def check(self) -> None:
        load_policy(*self._settings.policy_files)
        if self._settings.cabling:
            load_wiring(Path(self._settings.cabling))

    def begin(self) -> Night:
        """Take the lock, which `finish` frees."""
        self.check()
        self._archive.create()
        self.lock.acquire(self._settings.wait)
        try:
            settings = self._settings
            return start_night(self._archive, settings.policy_files, settings.sweep, settings.cabling)
        except BaseException:
            self.lock.release()
            raise

    def finish(self, night: Night) -> Ending:
        try:
            return self._finish(night)
        finally:
            self.lock.release()

    def _finish(self, night: Night) -> Ending:
        archive, settings = self._archive, self._settings
        _save_evidence(night)
        report = write_reports(archive, night, settings.accept)
        untold = self._untold(night, report)
        if not self.lock.is_held:
            lost = f"this run lost {archive.lock_file}"
            raise RdmacheckError(f"{lost}, so it is saved in {night.path} and changes no more")
        # Only now, so that growth leaves the baseline's view no sooner than a report shows it.
        advance_baseline(archive, night, report, settings.accept)
        archive.point_at(night)
        pruned = archive.prune(settings.keep)
        delivery = deliver(settings, archive, night, report, untold) if untold and settings.on_change else None
        return Ending(night, report, pruned, delivery, _idle_accepts(settings.accept, report))

    def _untold(self, night: Night, report: Report) -> list[Untold]:
        """Once a folder has had a command, a run without it must not use up the news."""
        if not (self._settings.on_change or os.path.exists(self._archive.untold_file)):
            return []
        return add_untold(self._archive, night, report)


def _idle_accepts(accept: list[str], report: Report) -> list[str]:
    hosts = {*report.host_verdicts, *(acceptable_names(report.sweep) if accept and report.sweep else ())}
    idle = [pattern for pattern in accept if not any(hostlist.matches(host, pattern) for host in hosts)]
    return [f"'{pattern}' was to be accepted, and matches none of the night's hosts." for pattern in idle]


def _save_evidence(night: Night) -> None:
    """The role's validation leaves a folder, where the command's has saved the run already."""
    session = Session(night.evidence_folder)
    if session.has_begun:
        # The second snapshot is taken only once the validation has taken all its steps.
        save_run(session.finish(interrupted=not night.after_file.exists()), night.run_file)
        session.discard()
