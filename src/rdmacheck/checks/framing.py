"""What a port's byte counters count of each packet, as far as that is known."""

from dataclasses import dataclass

from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.prediction import FIXED_BYTES, Flow

#: Preamble and gap, Ethernet with a VLAN tag and FCS, IPv6, UDP, BTH, the largest extension header, padding, ICRC.
MOST_OVERHEAD_BYTES = 20 + 22 + 40 + 8 + 12 + 28 + 3 + 4
#: What an unmeasured kind of packet may differ by: an IPv6 header left out, or a GRH added.
_LESS_BYTES, _GRH_BYTES = 20, 40


@dataclass(frozen=True)
class Span:
    least: int
    most: int

    def __contains__(self, value: int) -> bool:
        return self.least <= value <= self.most

    def widened(self, down: int, up: int) -> "Span":
        return Span(max(0, self.least - down), self.most + up)


@dataclass(frozen=True)
class Framing:
    #: Bytes a packet beyond the prediction's IP datagram. None where nobody has published it.
    extra: int | None
    #: It was measured for this kind of packet. If not, a count that differs a little convicts nobody.
    is_verified: bool = False

    def expected(self, flow: Flow) -> int | None:
        if self.extra is None:
            return None
        return flow.bytes + self.extra * flow.packets

    def possible(self, flow: Flow) -> Span:
        expected = self.expected(flow)
        if expected is None:
            return Span(max(flow.payload, flow.packets), flow.payload + MOST_OVERHEAD_BYTES * flow.packets)
        if self.is_verified:
            return Span(expected, expected)
        return Span(expected - _LESS_BYTES * flow.packets, expected + _GRH_BYTES * flow.packets)

    @property
    def smallest_packet(self) -> int:
        """With no payload, on InfiniBand. Where the headers are not known, a packet still counts for something."""
        return 1 if self.extra is None else 24


def framing_of(port: SurveyedPort, ip: int, *, is_measured_kind: bool, is_multicast: bool = False) -> Framing:
    """Hardware has been measured only with RC messages that carry their data to the responder, on a plain path."""
    can = port.can
    if can.counts_ip_datagrams:
        return Framing(0, is_verified=True)
    if port.is_infiniband and can.infiniband_packet_bytes is not None:
        has_grh = port.survey.needs_grh or is_multicast
        extra = can.infiniband_packet_bytes - FIXED_BYTES[ip] + _GRH_BYTES * has_grh
        return Framing(extra, is_measured_kind and not has_grh)
    if not port.is_infiniband and can.ethernet_extra_bytes is not None:
        return Framing(can.ethernet_extra_bytes, is_measured_kind and ip == 4 and not port.is_tagged(ip))
    return Framing(None)
