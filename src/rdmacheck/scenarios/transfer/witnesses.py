"""One transfer's evidence, arranged as three witnesses for each direction."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from rdmacheck.catalogue import Counter, Kind
from rdmacheck.checks.crossing import Crossing, Fit
from rdmacheck.checks.framing import framing_of
from rdmacheck.counters.port import PortId
from rdmacheck.evidence.movement import NFTABLES, Movement
from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.evidence.run import Record
from rdmacheck.plan.workload import ATOMICS
from rdmacheck.prediction import Flow
from rdmacheck.scenarios.transfer.job import TransferJob

_RESEND_CATEGORIES = ("retransmission", "not_ready", "gave_up")
#: A second try is long enough for a few packets of a monitor not to matter.
_SECOND_TRY_STRAYS = 16

Rule = Literal["exact", "bounded"]


@dataclass(frozen=True)
class Witness:
    """One counter's account of one direction."""

    movement: Movement
    #: `tx` or `rx`, and `packets` or `bytes`.
    side: str
    unit: str
    seen: int
    flow: Flow

    @property
    def port(self) -> SurveyedPort:
        return self.movement.port

    @property
    def figure(self) -> str:
        return f"{self.side}_{self.unit}"

    @property
    def predicted(self) -> int:
        return self.flow.amount(self.unit)


@dataclass(frozen=True)
class Direction:
    predicted: Flow
    sender: Movement
    receiver: Movement

    def sent(self, unit: str) -> int | None:
        return self.sender.traffic[f"tx_{unit}"].value

    def received(self, unit: str) -> int | None:
        return self.receiver.traffic[f"rx_{unit}"].value

    @property
    def only_acknowledges(self) -> bool:
        return self.predicted.acknowledgements == self.predicted.bytes > 0

    @property
    def is_of_one_driver(self) -> bool:
        return self.sender.port.driver is self.receiver.port.driver

    @property
    def dropped_by_sender(self) -> int:
        return sum(self.sender.drops("tx").values())

    @property
    def dropped_by_receiver(self) -> int:
        return sum(self.receiver.drops("rx").values())

    @property
    def offered(self) -> int:
        """Packets that the sender's transport handed to its port."""
        return (self.sent("packets") or 0) + self.dropped_by_sender

    @property
    def lost(self) -> int:
        """Packets that left the sender and that the receiver neither counted nor owned up to dropping."""
        return (self.sent("packets") or 0) - (self.received("packets") or 0) - self.dropped_by_receiver

    @property
    def missing_bytes(self) -> int | None:
        sent, received = self.sent("bytes"), self.received("bytes")
        if sent is None or received is None:
            return None
        return sent - received


class Transfer:
    def __init__(
        self,
        job: TransferJob,
        ports: list[SurveyedPort],
        records: list[Record],
        lead_ins: Mapping[PortId, Movement | None],
    ) -> None:
        self.job, self.ports, self.records = job, ports, records
        self._lead_ins = lead_ins
        self.prediction = job.prediction
        requester, responder = Movement(ports[0], *records[0].readings), Movement(ports[1], *records[1].readings)
        if job.is_loopback:
            # One port sends and receives both sides' packets.
            self.movements = [requester]
            self.directions = [Direction(self.prediction.total, requester, requester)]
        else:
            self.movements = [requester, responder]
            self.directions = [
                Direction(self.prediction.requester, requester, responder),
                Direction(self.prediction.responder, responder, requester),
            ]
        #: The end that gets the data and verifies it.
        self.data_end = 0 if job.op in ("read", *ATOMICS) else 1
        self.verified = records[self.data_end].verified
        self.shared = [movement for movement in self.movements if movement.is_shared]

    @property
    def rule(self) -> Rule:
        if self.job.rule != "auto":
            return self.job.rule
        return "bounded" if self.shared else "exact"

    @property
    def is_flawed(self) -> bool:
        """A work request failed, or a message arrived altered or twice."""
        return any(record.errors or record.damaged or record.duplicates for record in self.records)

    @property
    def is_delivered(self) -> bool:
        return not self.is_flawed and self.verified == self.records[0].completed == self.job.count

    @cached_property
    def witnesses(self) -> list[Witness]:
        witnesses: list[Witness] = []
        for direction in self.directions:
            witnesses += self._witnesses_on(direction.sender, "tx", direction.predicted)
            witnesses += self._witnesses_on(direction.receiver, "rx", direction.predicted)
        return witnesses

    def _witnesses_on(self, movement: Movement, side: str, flow: Flow) -> Iterator[Witness]:
        for unit in ("packets", "bytes"):
            change = movement.traffic[f"{side}_{unit}"]
            # Loopback never reaches the IP stack, where nftables counts.
            if change.value is not None and not (self.job.is_loopback and change.source == NFTABLES):
                yield Witness(movement, side, unit, change.value, flow)

    @cached_property
    def _crossings(self) -> dict[Direction, tuple[Crossing, Crossing]]:
        return {
            each: (self._crossing(each, each.sender, "tx"), self._crossing(each, each.receiver, "rx"))
            for each in self.directions
        }

    def _crossing(self, direction: Direction, movement: Movement, side: str) -> Crossing:
        seen = {witness.unit: witness.seen for witness in self._witnesses_on(movement, side, direction.predicted)}
        framing = framing_of(
            movement.port, self.job.ip, is_measured_kind=self.job.transport == "rc" and self.data_end == 1
        )
        strays = _SECOND_TRY_STRAYS * self.job.is_second_try
        counted = (seen["packets"], seen.get("bytes"))
        return Crossing(movement, side, direction.predicted, framing, *counted, strays, self._most_acks(direction))

    def _most_acks(self, direction: Direction) -> int | None:
        if not direction.only_acknowledges:
            return None
        if (
            direction.sender.port.can.acknowledges_as_predicted
            and direction.receiver.port.can.acknowledges_as_predicted
        ):
            return direction.predicted.packets
        return self.prediction.requester.packets

    def crossings_of(self, direction: Direction) -> tuple[Crossing, Crossing]:
        """Out of its sender, and into its receiver."""
        return self._crossings[direction]

    @property
    def crossings(self) -> list[Crossing]:
        return [crossing for pair in self._crossings.values() for crossing in pair]

    @property
    def data_crossings(self) -> tuple[Crossing, Crossing]:
        return self.crossings_of(self.directions[-1 if self.job.op == "read" else 0])

    def rate_beside(self, crossing: Crossing, unit: str) -> float:
        """Of other traffic. A job's own short watch can fall between two bursts, which the lead-in does not."""
        figure, lead_in = f"{crossing.side}_{unit}", self._lead_ins[crossing.movement.port.id]
        watched = crossing.movement.background_rate(figure)
        if watched or lead_in is None:
            return watched
        return lead_in.rate(figure)

    def with_fit(self, fit: Fit) -> list[Crossing]:
        return [crossing for crossing in self.crossings if crossing.fit is fit]

    @cached_property
    def resend_signs(self) -> dict[str, int]:
        return self._risen(lambda counter: _is_error(counter) and counter.category in _RESEND_CATEGORIES)

    @cached_property
    def other_errors(self) -> dict[str, int]:
        """Error counters that grew, apart from those of resends and of the device's own limiters."""
        apart = (*_RESEND_CATEGORIES, "flush")
        return self._risen(lambda counter: _is_error(counter) and counter.category not in apart)

    @cached_property
    def device_drops(self) -> dict[str, int]:
        return self._risen(lambda counter: counter.direction == "tx", lambda counter: counter.direction == "rx")

    def _risen(self, *kinds: Callable[[Counter], bool]) -> dict[str, int]:
        risen = {}
        for movement in self.movements:
            for kind in kinds:
                for name, growth in movement.risen(kind).items():
                    risen[f"{movement.port.id.host} {name}"] = growth
        return risen

    @property
    def reports_resends(self) -> bool:
        """The requester's driver has a counter that would show a resend."""
        for reading in self.ports[0].counters.readings().values():
            if reading.value is not None and reading.counter and reading.counter.category == "retransmission":
                return True
        return False


def _is_error(counter: Counter) -> bool:
    return counter.kind is Kind.ERROR and counter.direction is None
