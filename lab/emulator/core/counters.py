"""Everything that the core counts, under rxe's names where it has them. A driver chooses what to show."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from .driver import Profile
from .faults import COUNTER_SKEW, PACKET_SKEW
from .packets import is_multicast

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
_COUNTS_THAT_RXE_LACKS = (
    "send_requests",
    "damaged_frames",
    # At the requester.
    "ack_timeouts",
    "sequence_naks",
    "implied_naks",
    "resent_packets",
    "sends_done",
    "writes_done",
    "reads_done",
    # At the responder.
    "early_packets",
    "no_receive_posted",
    "access_refused",
    "sends_served",
    "writes_served",
    "reads_served",
    "atomics_served",
)
_OPTIONAL_NAMES = ("cc_rx_ce_pkts", "cc_rx_cnp_pkts", "cc_tx_cnp_pkts")
_ETHERNET_HEADER = 14


class Total(NamedTuple):
    packets: int
    bytes: int


class Traffic:
    """One direction's packets and bytes, by IP version and by whether they went to a group."""

    def __init__(self) -> None:
        self._tallies = {(size, multicast): [0, 0] for size in (4, 16) for multicast in (False, True)}

    def add(self, destination: bytes, packets: int, size: int) -> None:
        tally = self._tallies[len(destination), is_multicast(destination)]
        tally[0] += packets
        tally[1] += size

    def total(self, ip_version: int | None = None, multicast: bool | None = None) -> Total:
        """None stands for either."""
        packets = size = 0
        for (address_bytes, to_group), tally in self._tallies.items():
            version = 4 if address_bytes == 4 else 6
            if ip_version in (None, version) and multicast in (None, to_group):
                packets += tally[0]
                size += tally[1]
        return Total(packets, size)


class Counters:
    def __init__(self, profile: Profile, faults: set[str]) -> None:
        self.values = dict.fromkeys((*EVENT_COUNTS, *BYTE_COUNTS, *_COUNTS_THAT_RXE_LACKS), 0)
        self.sent, self.received = Traffic(), Traffic()
        #: Completions with an error, by status.
        self.failed_sends: Counter[int] = Counter()
        self.failed_receives: Counter[int] = Counter()
        self._framing = profile.counted_framing
        self.optional_names = _OPTIONAL_NAMES if profile.congestion else ()
        #: The optional counters that are enabled.
        self.optional: dict[str, int] = {}
        self._faults = faults

    def count_sent(self, destination: bytes, packets: int, size: int) -> None:
        size += self._framing * packets
        if self._faults:
            packets, size = self._skewed(packets, size)
        self.values["sent_pkts"] += packets
        self.values["sent_bytes"] += size
        self.sent.add(destination, packets, size)

    def count_received(self, destination: bytes, packets: int, size: int) -> None:
        size += self._framing * packets
        if self._faults:
            packets, size = self._skewed(packets, size)
        self.values["rcvd_pkts"] += packets
        self.values["rcvd_bytes"] += size
        self.received.add(destination, packets, size)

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
