"""An NVIDIA ConnectX-7 on Ethernet. Traffic is in `counters/`; `hw_counters/` has messages and errors."""

from __future__ import annotations

from ..core import work
from ..core.driver import ROCE_V1, ROCE_V2, Profile
from ..core.faults import CORRUPT_PAYLOAD, COUNTER_SKEW, CRC_ERRORS, MULTICAST_LEAK, PACKET_SKEW
from ..core.packets import labelled_source_port
from .card import PCIE_NARROW, Card, Model

#: The core's count behind each counter.
_EVENTS = {
    "rx_write_requests": "writes_served",
    "rx_read_requests": "reads_served",
    "rx_atomic_requests": "atomics_served",
    "out_of_buffer": "no_receive_posted",
    "out_of_sequence": "early_packets",
    "duplicate_request": "duplicate_request",
    "rnr_nak_retry_err": "rcvd_rnr_err",
    "packet_seq_err": "sequence_naks",
    "implied_nak_seq_err": "implied_naks",
    "local_ack_timeout_err": "ack_timeouts",
    "resp_remote_access_errors": "access_refused",
    "roce_adp_retrans": "completer_retry_err",
}
_OTHER_NAMES = """
    req_cqe_error req_cqe_flush_error req_remote_access_errors req_remote_invalid_request
    resp_cqe_error resp_cqe_flush_error resp_local_length_error
    roce_adp_retrans_to roce_slow_restart roce_slow_restart_cnps roce_slow_restart_trans
    rp_cnp_handled rp_cnp_ignored np_cnp_sent np_ecn_marked_roce_packets rx_dct_connect rx_icrc_encapsulated
"""
_COUNTER_MODULUS = 1 << 32


class Mlx5(Card):
    device_prefix = "mlx5_"
    counter_names = (*_EVENTS, *_OTHER_NAMES.split())
    model = Model(
        bus_driver="mlx5_core",
        vendor_id=0x15B3,
        device_id=0x1021,
        pcie_speed="32.0 GT/s PCIe",
        pcie_lanes=16,
        files={
            "fw_ver": "28.47.1026",
            "board_id": "MT_0000000838",
            "hca_type": "MT4129",
            "ports/1/rate": "400 Gb/sec (4X NDR)",
        },
    )

    def moving_counters(self) -> dict[str, int]:
        counters = self.device.counters
        sends, receives = counters.failed_sends, counters.failed_receives
        values = {
            **{name: counters.values[event] for name, event in _EVENTS.items()},
            "req_cqe_error": sum(sends.values()),
            "req_cqe_flush_error": sends[work.FLUSHED],
            "req_remote_access_errors": sends[work.REMOTE_ACCESS_ERROR],
            "req_remote_invalid_request": sends[work.REMOTE_INVALID_REQUEST],
            "resp_cqe_error": sum(receives.values()),
            "resp_cqe_flush_error": receives[work.FLUSHED],
            "resp_local_length_error": receives[work.REMOTE_INVALID_REQUEST],
        }
        return {name: value % _COUNTER_MODULUS for name, value in values.items()}

    def port_counters(self) -> dict[str, int]:
        values = super().port_counters()
        for direction, traffic in ("xmit", self.device.counters.sent), ("rcv", self.device.counters.received):
            values[f"unicast_{direction}_packets"] = traffic.total(multicast=False).packets
            values[f"multicast_{direction}_packets"] = traffic.total(multicast=True).packets
        return values

    def datagram_port(self, qpn: int, flow_label: int) -> int:
        return labelled_source_port(flow_label or self.device.dice.getrandbits(20))


PROFILE = Profile(
    "mlx5",
    Mlx5,
    faults=(COUNTER_SKEW, PACKET_SKEW, CORRUPT_PAYLOAD, MULTICAST_LEAK, CRC_ERRORS, PCIE_NARROW),
    pma=True,
    pma_reply_header=True,
    gid_types=(ROCE_V1, ROCE_V2),
    counted_framing=14,  # the Ethernet header, and no FCS
    ack_runs=range(6, 17),
)
