"""Read a port's counters at a moment when no end of the job has a packet in flight."""

from __future__ import annotations

import contextlib
import time
from typing import Any, Callable

from ..counters import optional_counters, sysfs
from ..counters.nft_counters import NftCounters
from ..verbs.interface import Device
from .rendezvous import Party
from .survey import describe_error

_DEFAULT_LIFESPAN_MS = 12
_MOST_ROUNDS = 8


class Meter:
    """A port's counters, with those that the plan adds for the length of one schedule."""

    def __init__(self, port: dict[str, Any]) -> None:
        self._port = port
        self._extra_folders: dict[str, Callable[[], dict[str, int]]] = {}
        self._extra_errors: dict[str, dict[str, str]] = {}

    def add_nftables(self, cleanup: contextlib.ExitStack) -> None:
        try:
            self._extra_folders["nftables"] = cleanup.enter_context(NftCounters(self._port["netdev"])).read
        except OSError as error:
            self._extra_errors["nftables"] = {"*": describe_error(error)}

    def add_optional_counters(self, names: list[str], cleanup: contextlib.ExitStack) -> None:
        device, port = self._port["device"], self._port["port"]
        try:
            cleanup.enter_context(optional_counters.enabled_for_run(device, port, names))
            self._extra_folders["optional"] = lambda: optional_counters.read(device, port)
        except optional_counters.OptionalCounterError as error:
            self._extra_errors["optional"] = {"*": str(error), error.kind: str(error)}

    def settled_reading(self, party: Party, device: Device, quiet_seconds: float = 0.0) -> dict[str, Any]:
        """Read until a round passes in which no end's counters moved. Every end of the job calls this.

        A port that never goes quiet carries other traffic: the reading then has the one before it as `earlier`.
        """
        lifespan = self._port["lifespan"] if self._port["lifespan"] is not None else _DEFAULT_LIFESPAN_MS
        # The kernel serves cached values for `lifespan`, rounded up to its tick.
        pause = max(quiet_seconds, lifespan / 1000 + 0.011)
        current, taken = self._read(device), time.monotonic()
        party.exchange()
        for _unused in range(2 if quiet_seconds else _MOST_ROUNDS):
            party.pause(pause)
            earlier, earlier_taken = current, taken
            current, taken = self._read(device), time.monotonic()
            if not party.exchange(True if current != earlier else None):
                break
        reading = {"folders": current, "at": taken}
        if current != earlier:
            reading["earlier"] = {"folders": earlier, "at": earlier_taken}
        return reading

    def _read(self, device: Device) -> dict[str, Any]:
        """Only what differs from the survey, which keeps a large run's evidence small."""
        # Asking the device first lets it finish with the packets that it already holds.
        device.query_port()
        folders = sysfs.read_port_counters(self._port["device"], self._port["port"])
        for name, read in self._extra_folders.items():
            try:
                folders[name] = {"values": read(), "errors": {}}
            except OSError as error:
                folders[name] = {"values": {}, "errors": {"*": describe_error(error)}}
        for name, errors in self._extra_errors.items():
            folders[name] = {"values": {}, "errors": errors}
        surveyed = self._port["counters"]
        return {name: _differences(surveyed.get(name, {}), folders.get(name, {})) for name in {**surveyed, **folders}}


def _differences(surveyed: dict[str, Any], folder: dict[str, Any]) -> dict[str, Any]:
    old, new = surveyed.get("values", {}), folder.get("values", {})
    vanished = {name: "ENOENT" for name in old if name not in new}
    return {
        "values": {name: value for name, value in new.items() if old.get(name) != value},
        "errors": {**vanished, **folder.get("errors", {})},
    }
