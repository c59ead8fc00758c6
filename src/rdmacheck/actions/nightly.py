"""What the action plugin `rdma_nightly` does on the controller."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from rdmacheck.actions.outcome import failure, judged
from rdmacheck.engine.ansible.fleet import plain
from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.nightly.archive import Night
from rdmacheck.nightly.settings import SETTINGS_VARIABLE, Settings
from rdmacheck.nightly.steps import Ending, Nightly
from rdmacheck.support.files import write_json
from rdmacheck.support.search import find_input


def take_step(options: dict[str, Any], check_mode: bool, folders: Sequence[Path] = ()) -> dict[str, Any]:
    try:
        settings = _settings(options, folders)
        # This is a worker, which ansible-playbook forked.
        nightly = Nightly(settings, os.getppid())
        if options["step"] == "begin":
            return _begin(nightly, settings, check_mode)
        if not options["folder"]:
            raise InputError("the step finish needs the folder that the step begin returned")
        return _outcome(nightly.finish(Night(Path(options["folder"]))), options)
    except (RdmacheckError, OSError) as error:
        return failure(error)


def _settings(options: dict[str, Any], folders: Sequence[Path]) -> Settings:
    given = {name: plain(options[name]) for name in Settings.__struct_fields__}
    given["policy"] = [str(find_input(path, folders)) for path in given["policy"]]
    given["cabling"] = given["cabling"] and str(find_input(given["cabling"], folders))
    return Settings(**given)


def _begin(nightly: Nightly, settings: Settings, check_mode: bool) -> dict[str, Any]:
    if handover := os.environ.get(SETTINGS_VARIABLE):
        write_json(Path(handover), settings)
        return {"changed": False}
    if check_mode:
        nightly.check()
        return {"changed": False, "skipped": True, "msg": "Check mode starts no nightly run."}
    return {"changed": False, "folder": str(nightly.begin().path)}


def _outcome(ending: Ending, options: dict[str, Any]) -> dict[str, Any]:
    night, report, delivery = ending.night, ending.report, ending.delivery
    outcome = judged("night", report, options, f"Its report is {night.page}")
    outcome["findings"] += report.notes
    if delivery:
        outcome["on_change"] = msgspec.to_builtins(delivery)
    if warnings := [*ending.warnings, *([delivery.warning] if delivery and delivery.problem else [])]:
        outcome["warnings"] = warnings
    return {**outcome, "folder": str(night.path), "report": str(night.page), "pruned": ending.pruned}
