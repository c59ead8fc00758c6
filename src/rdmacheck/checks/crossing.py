"""Hold one side of a port's counters against a flow that crossed it, allowing for other traffic.

The packets that the port counted say how many bytes it must have counted. So a count can be impossible, whatever else
crossed the port; or only too high, as other packets would make it.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from rdmacheck.checks.framing import MOST_OVERHEAD_BYTES, Framing, Span
from rdmacheck.evidence.movement import Movement
from rdmacheck.prediction import Flow

#: What a stray packet, such as a monitor's management datagram, is allowed to hold.
STRAY_PACKET_BYTES = 512
#: Background traffic is sampled briefly, so allow for more than was seen.
BACKGROUND_MARGIN = 2
#: A flow stands out where the allowance for other traffic is at most this share of it.
STANDING_OUT = 0.05
_LARGEST_PACKET_BYTES = 4096 + MOST_OVERHEAD_BYTES


class Fit(IntEnum):
    """Worst first."""

    IMPOSSIBLE = 0
    SURPLUS = 1
    #: Possible, but not what the same adapter counts for the packets that were measured.
    UNEXPECTED = 2
    RIGHT = 3


@dataclass(frozen=True)
class Crossing:
    movement: Movement
    #: `tx` or `rx`.
    side: str
    flow: Flow
    framing: Framing
    packets: int
    #: None where the port has no byte counter.
    bytes: int | None
    #: Packets of others to allow for, beyond the background that was seen.
    strays: int = 0
    #: For a flow of acknowledgements, whose number the adapter chooses: the most that there can be.
    most_acks: int | None = None

    @cached_property
    def own(self) -> Flow:
        """The part of what was counted that is the flow's."""
        if self.most_acks is None:
            return self.flow
        return Flow(1, acknowledgements=self.flow.bytes_a_packet) * min(self.packets, self.most_acks)

    @property
    def extra_packets(self) -> int:
        return self.packets - self.own.packets

    def background(self, unit: str) -> int:
        return math.ceil(
            BACKGROUND_MARGIN * self.movement.background_rate(f"{self.side}_{unit}") * self.movement.seconds
        )

    def allowance(self, unit: str) -> int:
        return self.background(unit) + self.strays * {"packets": 1, "bytes": STRAY_PACKET_BYTES}[unit]

    @cached_property
    def rounding(self) -> int:
        """A counter in words may be most of one short at each reading."""
        return self.movement.after.traffic(f"{self.side}_bytes").scale - 1

    @cached_property
    def allowed_packets(self) -> Span:
        if self.most_acks is None:
            return Span(self.flow.packets, self.flow.packets + self.allowance("packets"))
        return Span(0, self.most_acks + self.allowance("packets"))

    @cached_property
    def allowed_bytes(self) -> Span:
        return self.framing.possible(self.own).widened(self.rounding, self.rounding + self.allowance("bytes"))

    @cached_property
    def possible_bytes(self) -> Span:
        """For the packets that were counted. On a busy port the two counters are read a moment apart."""
        unsure = self.background("packets")
        least_others, most_others = max(0, self.extra_packets - unsure), self.extra_packets + unsure
        span = self.framing.possible(self.own).widened(self.rounding, self.rounding + self.background("bytes"))
        if self.most_acks is not None:
            # Any of what was taken for acknowledgements may be another packet.
            most_others += self.own.packets
            if self.movement.is_shared:
                span = Span(0, span.most)
        return Span(
            span.least + least_others * self.framing.smallest_packet, span.most + most_others * _LARGEST_PACKET_BYTES
        )

    @property
    def smallest_byte_error(self) -> int:
        """That is sure not to fit."""
        if self.framing.extra is not None and self.allowance("bytes") == 0:
            return 2 * self.rounding + 1
        return self.allowed_bytes.most - self.allowed_bytes.least + 1

    @property
    def deviation(self) -> int:
        """How far the bytes are from the expected, where nothing but the flow can have moved them."""
        expected = self.framing.expected(self.own)
        is_alone = self.extra_packets == 0 and self.most_acks is None and not self.movement.is_shared
        if expected is None or self.bytes is None or not is_alone or abs(self.bytes - expected) <= self.rounding:
            return 0
        return self.bytes - expected

    @cached_property
    def fit(self) -> Fit:
        if self.extra_packets < 0 or (self.bytes is not None and self.bytes not in self.possible_bytes):
            return Fit.IMPOSSIBLE
        if self.packets > self.allowed_packets.most or (self.bytes or 0) > self.allowed_bytes.most:
            return Fit.SURPLUS
        if self.deviation:
            return Fit.UNEXPECTED
        return Fit.RIGHT

    @property
    def stands_out(self) -> bool:
        """Other traffic could not have hidden a wrong count."""
        return all(self.allowance(unit) <= STANDING_OUT * self.flow.amount(unit) for unit in ("packets", "bytes"))

    def __str__(self) -> str:
        verb = {"tx": "sent", "rx": "received"}[self.side]
        seen, due = f"{self.packets:,} packets", f"{self.own.packets:,} packets"
        if self.bytes is not None:
            span = self.framing.possible(self.own)
            size = self.framing.expected(self.own)
            seen += f" and {self.bytes:,} bytes"
            due += f" and {span.least:,} to {span.most:,} bytes" if size is None else f" and {size:,} bytes"
        return f"{self.movement.port} counted {seen} {verb} where {due} were due"
