"""What a daemon is started with."""

from __future__ import annotations

from typing import Mapping, NamedTuple


class Settings(NamedTuple):
    netdev: str
    profile: str
    device: str
    sysfs: str
    #: Values for the driver's own options.
    options: Mapping[str, object]
