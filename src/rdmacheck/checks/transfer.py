"""One transfer's evidence, arranged as three witnesses for each direction."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from rdmacheck.catalogue import Kind
from rdmacheck.evidence.movement import Movement
from rdmacheck.evidence.ports import Port
from rdmacheck.evidence.run import Record, TransferJob
from rdmacheck.plan.workload import ATOMICS
from rdmacheck.prediction import Flow, predict
from rdmacheck.support.text import counted

_RESEND_CATEGORIES = ("retransmission", "not_ready", "gave_up")


@dataclass(frozen=True)
class Witness:
    """One counter's account of one direction."""

    port: Port
    figure: str
    seen: int
    predicted: int

    def __str__(self) -> str:
        direction, unit = self.figure.split("_")
        verb = "sent" if direction == "tx" else "received"
        return f"{self.port} counted {self.seen:,} {unit} {verb} where {self.predicted:,} were due"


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
        return None if sent is None or received is None else sent - received


class Transfer:
    def __init__(self, job: TransferJob, ports: list[Port], records: list[Record]) -> None:
        self.job, self.ports, self.records = job, ports, records
        self.prediction = predict(job.transport, job.op, job.size, job.count, job.mtu, job.ip)
        requester, responder = (Movement(port, *record.readings) for port, record in zip(ports, records, strict=True))
        self.is_loopback = job.ends[0] == job.ends[1]
        if self.is_loopback:
            # One port sends and receives both sides' packets.
            self.movements = [requester]
            self.directions = [Direction(self.prediction.requester + self.prediction.responder, requester, requester)]
        else:
            self.movements = [requester, responder]
            self.directions = [
                Direction(self.prediction.requester, requester, responder),
                Direction(self.prediction.responder, responder, requester),
            ]

    @property
    def data_end(self) -> int:
        """The end that gets the data and verifies it."""
        return 0 if self.job.op in ("read", *ATOMICS) else 1

    @property
    def undelivered(self) -> int:
        return self.job.count - self.records[self.data_end].verified

    @property
    def is_delivered(self) -> bool:
        """Every message was completed, and arrived once and intact."""
        flawed = any(record.errors or record.damaged or record.duplicates for record in self.records)
        return not flawed and self.undelivered == 0 and self.records[0].completed == self.job.count

    @cached_property
    def witnesses(self) -> list[Witness]:
        return [
            Witness(movement.port, figure, seen, getattr(direction.predicted, unit))
            for direction in self.directions
            for side, movement in (("tx", direction.sender), ("rx", direction.receiver))
            for unit in ("packets", "bytes")
            if (seen := self._counted(movement, figure := f"{side}_{unit}")) is not None
        ]

    def _counted(self, movement: Movement, figure: str) -> int | None:
        change = movement.traffic[figure]
        # Loopback never reaches the IP stack, where nftables counts.
        return None if self.is_loopback and change.source == "nftables" else change.value

    @cached_property
    def resend_signs(self) -> dict[str, int]:
        return self._grown(lambda category: category in _RESEND_CATEGORIES)

    @cached_property
    def other_errors(self) -> dict[str, int]:
        """Error counters that grew, apart from those of resends and of the device's own limiters."""
        return self._grown(lambda category: category not in (*_RESEND_CATEGORIES, "flush"))

    def _grown(self, wanted: Callable[[str], bool]) -> dict[str, int]:
        return {
            f"{movement.port.id.host} {name}": growth
            for movement in self.movements
            for name, growth in movement.grown(
                lambda counter: counter.kind is Kind.ERROR and not counter.direction and wanted(counter.category)
            ).items()
        }

    @cached_property
    def device_drops(self) -> dict[str, int]:
        return {
            f"{movement.port.id.host} {name}": growth
            for movement in self.movements
            for name, growth in (movement.drops("tx") | movement.drops("rx")).items()
        }

    @property
    def reports_resends(self) -> bool:
        """The requester's driver has a counter that would show a resend."""
        port = self.ports[0]
        counters = (port.driver.describe(name, key) for name, f in port.survey.counters.items() for key in f.values)
        return any(counter and counter.category == "retransmission" for counter in counters)

    def delivery_problem(self) -> str:
        """In words, why `is_delivered` is false."""
        for port, record in zip(self.ports, self.records, strict=True):
            if record.errors:
                status = next((name for name in record.errors if name != "wr_flush_err"), "wr_flush_err")
                return f"{port} completed {record.completed:,} of {self.job.count:,} messages, then got {status}"
        for port, record in zip(self.ports, self.records, strict=True):
            if record.damaged:
                return f"{port} found {counted(record.damaged, 'corrupt message')}: {record.damage}"
            if record.duplicates:
                return f"{port} was given {counted(record.duplicates, 'message')} twice"
        verified = self.records[self.data_end].verified
        return f"{self.ports[self.data_end]} got {verified:,} of {counted(self.job.count, 'message')}"
