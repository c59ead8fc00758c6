"""How far a port's counters moved between two readings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rdmacheck import catalogue
from rdmacheck.evidence.ports import Port
from rdmacheck.evidence.run import Reading

FIGURES = ("tx_packets", "tx_bytes", "rx_packets", "rx_bytes")


@dataclass(frozen=True)
class Change:
    """The growth of one traffic figure. Without a `value`, `problem` says why, unless the port has no such counter."""

    value: int | None
    source: str | None = None
    problem: str | None = None


class Movement:
    def __init__(self, port: Port, before: Reading, after: Reading) -> None:
        self.port = port
        self.seconds = after.at - before.at
        self._readings = before, after
        self._before, self._after = port.counters_at(before), port.counters_at(after)

    @cached_property
    def traffic(self) -> dict[str, Change]:
        """By figure: `tx_packets`, `tx_bytes`, `rx_packets` and `rx_bytes`."""
        before = catalogue.traffic(self.port.driver, self._before)
        after = catalogue.traffic(self.port.driver, self._after)
        return {figure: self._change(figure, before[figure], after[figure]) for figure in FIGURES}

    def _change(self, figure: str, before: catalogue.Figure, after: catalogue.Figure) -> Change:
        if before.reason == after.reason == "absent":
            return self._counted_by_nftables(figure)
        source = before.source or after.source
        if before.value is None or after.value is None:
            reason = before.reason or after.reason
            return Change(None, source, "is saturated" if reason == "saturated" else f"could not be read ({reason})")
        if before.counters != after.counters:
            return Change(None, source, "could be read only once")
        if after.value < before.value:
            return Change(None, source, "went backwards: it wrapped, or something reset it")
        return Change(after.value - before.value, source)

    def _counted_by_nftables(self, figure: str) -> Change:
        if "nftables" not in self._before or "nftables" not in self._after:
            return Change(None)
        before, after = self._before["nftables"], self._after["nftables"]
        if refusal := before["errors"].get("*") or after["errors"].get("*"):
            return Change(None, "nftables", f"could not count: {refusal}")
        return Change(after["values"].get(figure, 0) - before["values"].get(figure, 0), "nftables")

    @cached_property
    def deltas(self) -> dict[str, int]:
        """Every counter that moved, as `folder/name`."""
        return {
            f"{folder}/{name}": value - old
            for folder, counters in self._after.items()
            for name, value in counters["values"].items()
            if (old := self._before.get(folder, {}).get("values", {}).get(name)) is not None and old != value
        }

    def grown(self, wanted: Callable[[catalogue.Counter], Any]) -> dict[str, int]:
        """The counters of a kind that grew, by name."""
        places = {key: key.partition("/")[::2] for key, delta in self.deltas.items() if delta > 0}
        described = {key: self.port.driver.describe(*place) for key, place in places.items()}
        return {places[key][1]: self.deltas[key] for key, counter in described.items() if counter and wanted(counter)}

    def drops(self, direction: str) -> dict[str, int]:
        """Packets that the device itself dropped, and left out of its packet counters."""
        return self.grown(lambda counter: counter.direction == direction)

    @property
    def is_shared(self) -> bool:
        """Other traffic moved the counters both before and after the job."""
        return all(reading.earlier for reading in self._readings)

    def background_rate(self, figure: str) -> float:
        """The most that the figure grew in a second while the job sent nothing."""
        idle = [Movement(self.port, reading.earlier, reading) for reading in self._readings if reading.earlier]
        return max(((span.traffic[figure].value or 0) / span.seconds for span in idle if span.seconds > 0), default=0.0)
