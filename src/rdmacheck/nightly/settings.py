"""What a nightly run is told, by the role's variables or the command's options."""

import math
import os
from pathlib import Path
from typing import Literal

from msgspec import Struct

from rdmacheck.errors import InputError

#: In the playbook's environment, names the file in which it hands the inventory's Settings to the command.
SETTINGS_VARIABLE = "RDMACHECK_NIGHTLY_SETTINGS"
_LONGEST_COMMAND_SECONDS = 3600

SweepMode = Literal["never", "also", "only"]


class Settings(Struct, kw_only=True):
    """Each field but `policy` is the variable `rdmacheck_nightly_FIELD`."""

    dir: str = ".rdmacheck/nightly"
    keep: int = 30
    wait: float = 600
    accept: list[str] = []
    policy: list[str] = []
    #: A shell command.
    on_change: str = ""
    on_change_format: Literal["json", "text"] = "json"
    on_change_timeout: float = 60
    #: Whether to sweep an InfiniBand subnet as well as auditing and validating the hosts, or in place of that.
    sweep: SweepMode = "never"
    #: A file that `ibnetdiscover` wrote.
    cabling: str = ""

    def __post_init__(self) -> None:
        if not self.dir:
            raise InputError("rdmacheck_nightly_dir is empty; name a folder on the controller (--dir)")
        for name, number in (("keep", self.keep), ("wait", self.wait)):
            if number < 0 or math.isnan(number):
                raise InputError(f"rdmacheck_nightly_{name} is {number:g}; it must be 0 or more (--{name})")
        if self.cabling and self.sweep == "never":
            raise InputError("rdmacheck_nightly_cabling is for a sweep, and rdmacheck_nightly_sweep is never (--sweep)")
        if not 0 < self.on_change_timeout <= _LONGEST_COMMAND_SECONDS:
            raise InputError(
                f"rdmacheck_nightly_on_change_timeout is {self.on_change_timeout:g}; it must be above 0 and at most"
                f" {_LONGEST_COMMAND_SECONDS} seconds (--on-change-timeout)"
            )

    @property
    def folder(self) -> Path:
        return Path(os.path.expanduser(self.dir)).absolute()

    @property
    def policy_files(self) -> list[Path]:
        return list(map(Path, self.policy))

    @property
    def input_files(self) -> list[Path]:
        return [*self.policy_files, *([Path(self.cabling)] if self.cabling else [])]
