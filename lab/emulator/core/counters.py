"""The device's counts, kept under rxe's names whatever the profile shows."""

from __future__ import annotations

from .driver import Profile
from .faults import COUNTER_SKEW, PACKET_SKEW

#: In rxe's order.
EVENT_COUNTS = (
    "sent_pkts",
    "rcvd_pkts",
    "duplicate_request",
    "out_of_seq_request",
    "rcvd_rnr_err",
    "send_rnr_err",
    "rcvd_seq_err",
    "ack_deferred",
    "retry_exceeded_err",
    "retry_rnr_exceeded_err",
    "completer_retry_err",
    "send_err",
    "link_downed",
    "rdma_sends",
    "rdma_recvs",
)
BYTE_COUNTS = ("sent_bytes", "rcvd_bytes")
_OPTIONAL_NAMES = ("cc_rx_ce_pkts", "cc_rx_cnp_pkts", "cc_tx_cnp_pkts")
_ETHERNET_HEADER = 14


class Counters:
    def __init__(self, profile: Profile, faults: set[str]) -> None:
        self.values = dict.fromkeys((*EVENT_COUNTS, *BYTE_COUNTS, "send_requests"), 0)
        self.optional_names = _OPTIONAL_NAMES if profile.congestion else ()
        #: The optional counters that are enabled.
        self.optional: dict[str, int] = {}
        self._faults = faults

    def count_sent(self, packets: int, size: int) -> None:
        if self._faults:
            packets, size = self._skewed(packets, size)
        self.values["sent_pkts"] += packets
        self.values["sent_bytes"] += size

    def count_received(self, size: int) -> None:
        packets = 1
        if self._faults:
            packets, size = self._skewed(packets, size)
        self.values["rcvd_pkts"] += packets
        self.values["rcvd_bytes"] += size

    def _skewed(self, packets: int, size: int) -> tuple[int, int]:
        """Miscounting as traffic passes, not as it is read, keeps the counters from falling when healed."""
        if COUNTER_SKEW in self._faults:
            size += _ETHERNET_HEADER * packets
        return packets * 2 if PACKET_SKEW in self._faults else packets, size

    def count_optional(self, name: str) -> None:
        if name in self.optional:
            self.optional[name] += 1

    def enable_only(self, names: set[str]) -> None:
        """Replace the set of enabled optional counters. One that was off starts from zero."""
        self.optional = {name: self.optional.get(name, 0) for name in self.optional_names if name in names}
