"""What a daemon is started with."""

from __future__ import annotations

from typing import NamedTuple

#: The settings that only erdma has, and that `configure` can change.
LIMITS = ("tx_pps", "rx_pps", "tx_bps", "rx_bps", "port")


class Settings(NamedTuple):
    netdev: str
    profile: str
    device: str
    sysfs: str
    counter_names: str = "upstream"
    tx_pps: int = 0
    rx_pps: int = 0
    tx_bps: int = 0
    rx_bps: int = 0
    port: str = "enabled"
