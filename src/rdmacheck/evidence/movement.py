"""How far a port's counters moved between two readings of a job."""

from functools import cached_property

from rdmacheck.counters.growth import Change, Growth
from rdmacheck.counters.readings import Folder
from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.evidence.run import Reading

NFTABLES = "nftables"
_FIGURES = ("tx_packets", "tx_bytes", "rx_packets", "rx_bytes")


class Movement(Growth):
    def __init__(self, port: SurveyedPort, before: Reading, after: Reading) -> None:
        super().__init__(port.counters_at(before), port.counters_at(after))
        self.port = port
        self.seconds = after.at - before.at
        self._readings = before, after

    @cached_property
    def traffic(self) -> dict[str, Change]:
        return {figure: self._change(figure) for figure in _FIGURES}

    def _change(self, figure: str) -> Change:
        """By the port's own counter, or by nftables where it has none."""
        own = self.exactly(figure)
        before, after = self.before.folders.get(NFTABLES), self.after.folders.get(NFTABLES)
        if own.source or before is None or after is None:
            return own
        if refusal := before.errors.get("*") or after.errors.get("*"):
            return Change(None, NFTABLES, f"could not count: {refusal}")
        return Change(after.values.get(figure, 0) - before.values.get(figure, 0), NFTABLES)

    def drops(self, direction: str) -> dict[str, int]:
        """Packets that the device itself dropped, and left out of its packet counters."""
        return self.risen(lambda counter: counter.direction == direction)

    @property
    def is_shared(self) -> bool:
        """Other traffic kept the counters moving, before the job or after it."""
        return any(reading.earlier for reading in self._readings)

    def rate(self, figure: str) -> float:
        """Its growth in a second."""
        if self.seconds <= 0:
            return 0.0
        return (self.traffic[figure].value or 0) / self.seconds

    def background_rate(self, figure: str) -> float:
        """The most that the figure grew in a second while the job sent nothing."""
        idle = [Movement(self.port, reading.earlier, reading) for reading in self._readings if reading.earlier]
        return max((span.rate(figure) for span in idle), default=0.0)


def since_survey(port: SurveyedPort, reading: Reading) -> Movement | None:
    if port.survey.at is None:
        return None
    surveyed = Reading({name: Folder() for name in port.survey.counters}, port.survey.at)
    return Movement(port, surveyed, reading)
