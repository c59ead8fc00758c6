"""The keys of a driver's `[capabilities]`. The defaults suit an adapter of which nothing is known."""

from typing import Literal

from msgspec import Struct


class Capabilities(Struct, frozen=True, forbid_unknown_fields=True):
    #: Its byte counters count whole IP datagrams.
    counts_ip_datagrams: bool = False
    #: Or else, where it was measured: the bytes that they count beyond the IP datagram on Ethernet, and around the
    #: payload and the extension headers on InfiniBand.
    ethernet_extra_bytes: int | None = None
    infiniband_packet_bytes: int | None = None
    #: By operation, the counter of the messages that it serves as the responder.
    request_counters: dict[str, str] = {}
    #: It sends the acknowledgements that `prediction` gives, and no others.
    acknowledges_as_predicted: bool = False
    #: Traffic from the port to itself passes its counters.
    counts_loopback: bool = False
    #: The byte counters of its Ethernet interface include its RDMA traffic. None where nobody has measured it.
    interface_counts_rdma: bool | None = None
    #: A member of a group counts the copy of its own multicast as received.
    counts_own_multicast: bool = False
    #: How long traffic may take to show in its counters. Some adapters refresh them once a second.
    refresh_seconds: float = 1.1
    #: How long its network takes to follow a join or a leave.
    join_seconds: float = 1.0
    multicast_loopback: Literal["linux", "proposed"] = "linux"
    #: What a UD datagram's UDP source port is made from: its flow label, or the kernel's hash of its queue pair.
    datagram_source_port: Literal["flow-label", "queue-pair", "unknown"] = "unknown"
    #: It cuts messages at the path MTU that a program asks for. Otherwise it always takes its port's.
    takes_path_mtu: bool = True
    #: On Ethernet it can send a PMA Get, and must answer one.
    asks_pma: bool = True
    answers_pma_on_qp1: bool = False
    #: Its PMA figures are worked out from the counters of its `[traffic]`.
    pma_mirrors_traffic: bool = False
    #: False for an emulator's profile that behaves as no release of the driver does.
    is_released: bool = True
    #: For an emulator's profile: only the card is emulated, and the kernel's own driver has it.
    has_kernel_driver: bool = False
    #: What to tell the user where it lacks a feature. With the first two, None means that it has it.
    why_no_queue_pairs: str | None = None
    why_no_multicast: str | None = None
    why_no_pma: str = "it has no counters/ folder"

    @property
    def is_predictable(self) -> bool:
        """The prediction gives its counters to the byte."""
        return self.counts_ip_datagrams and self.acknowledges_as_predicted
