"""A night that this process drives itself. In a play, the role's tasks gather the same evidence."""

import os
from collections.abc import Callable

import msgspec

from rdmacheck.audit import save_snapshot
from rdmacheck.audit.sources.hosts import Collection, snapshot_target
from rdmacheck.engine import Event, Target, run_playbook
from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.evidence.store import save_run
from rdmacheck.nightly.archive import Night
from rdmacheck.nightly.settings import SETTINGS_VARIABLE, Settings
from rdmacheck.nightly.steps import Ending, Nightly
from rdmacheck.plan import Plan
from rdmacheck.support.files import write_json
from rdmacheck.support.interrupts import held
from rdmacheck.support.scratch import scratch_folder
from rdmacheck.sweep.taking import take_sweep
from rdmacheck.validation.play import gather

OnEvent = Callable[[Event], None] | None


def settings_of(target: Target) -> Settings:
    """What the role would take from the inventory's variables. No host is reached."""
    if target.nodes:
        return Settings()
    with scratch_folder() as folder:
        path = folder / "settings.json"
        outcome = run_playbook("nightly_settings", target, environment={SETTINGS_VARIABLE: str(path)})
        if not path.exists():
            raise InputError(next(iter(outcome.failed.values()), "the playbook gave no settings"))
        return msgspec.json.decode(path.read_bytes(), type=Settings)


def run_night(
    target: Target, settings: Settings, plan: Plan | None, collection: Collection, on_event: OnEvent = None
) -> tuple[Ending, RdmacheckError | None]:
    """A night that an error cuts short is still judged and reported, and comes with that error.

    One that is interrupted keeps its evidence, and moves nothing on.
    """
    nightly, error = Nightly(settings, os.getpid()), None
    night = nightly.begin()
    try:
        if settings.sweep != "never":
            error = _sweep(night, target, on_event)
        if settings.sweep != "only":
            _gather_evidence(night, target, plan, collection, on_event)
    except RdmacheckError as caught:
        error = caught
    except BaseException:
        nightly.lock.release()
        raise
    return nightly.finish(night), error


def _sweep(night: Night, target: Target, on_event: OnEvent) -> RdmacheckError | None:
    """A sweep that cannot be taken does not keep the hosts from being checked."""
    try:
        write_json(night.sweep_file, take_sweep(target, {}, on_event=on_event))
    except RdmacheckError as error:
        return error
    return None


def _gather_evidence(
    night: Night, target: Target, plan: Plan | None, collection: Collection, on_event: OnEvent
) -> None:
    save_snapshot(snapshot_target(target, collection, on_event)[0], night.snapshot_file)
    run = gather(target, plan, on_event=on_event)
    with held("keeping the run"):
        save_run(run, night.run_file)
    if run.finished is None:
        raise KeyboardInterrupt
    save_snapshot(snapshot_target(target, collection, on_event)[0], night.after_file)
