"""The least and the most that traffic can move a counter whose way of counting is not known, or that others share."""

import math

from rdmacheck.evidence.movement import Movement
from rdmacheck.prediction import Flow

#: Preamble and gap, Ethernet with a VLAN tag and FCS, IPv6, UDP, BTH, the largest extension header, padding, ICRC.
_MOST_OVERHEAD_BYTES = 20 + 22 + 40 + 8 + 12 + 28 + 3 + 4
#: Even an idle port moves a few management datagrams.
_MANAGEMENT_PACKETS, _MANAGEMENT_PACKET_BYTES = 16, 512
#: Background traffic is sampled briefly, so allow for more than was seen.
_BACKGROUND_MARGIN = 2
_WORD_ROUNDING_BYTES = 3


def bounds(movement: Movement, figure: str, flow: Flow, most_packets: int) -> tuple[int, int]:
    """What `figure` may grow by when `flow` crosses the port."""
    background = math.ceil(_BACKGROUND_MARGIN * movement.background_rate(figure) * movement.seconds)
    if figure.endswith("packets"):
        # Acknowledgements may be merged, or left out of the count.
        least = 0 if flow.acknowledgements else flow.packets
        return least, most_packets + _MANAGEMENT_PACKETS + background
    least = flow.payload
    if movement.port.can.counts_ip_datagrams:
        least += flow.headers + flow.padding
    most = flow.payload + most_packets * _MOST_OVERHEAD_BYTES + _MANAGEMENT_PACKETS * _MANAGEMENT_PACKET_BYTES
    return max(0, least - _WORD_ROUNDING_BYTES), most + background
