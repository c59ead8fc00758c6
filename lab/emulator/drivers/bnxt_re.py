"""A Broadcom BCM57414 under Linux 6.8. The card writes out its traffic counters only once a second."""

from __future__ import annotations

import errno
from collections import Counter
from typing import TYPE_CHECKING

from ..core import opcodes, work
from ..core.driver import ROCE_V1, ROCE_V2, Profile
from ..core.faults import CORRUPT_PAYLOAD, COUNTER_SKEW, PACKET_SKEW
from ..core.packets import datagram_source_port
from .card import Card, Model

if TYPE_CHECKING:
    from ..core.device import Device

#: The core's count behind each counter.
_EVENTS = {
    "to_retransmits": "ack_timeouts",
    "seq_err_naks_rcvd": "sequence_naks",
    "max_retry_exceeded": "retry_exceeded_err",
    "rnr_naks_rcvd": "rcvd_rnr_err",
    "missing_resp": "implied_naks",
    "dup_req": "duplicate_request",
    "oos_drop_count": "early_packets",
    "res_rx_invalid_rkey": "access_refused",
}
_FAILED_SENDS = {
    "bad_resp_err": work.BAD_RESPONSE,
    "remote_invalid_req_err": work.REMOTE_INVALID_REQUEST,
    "remote_access_err": work.REMOTE_ACCESS_ERROR,
    "remote_op_err": work.REMOTE_OPERATION_ERROR,
}
_RESOURCES = ("pds", "ahs", "qps", "rc_qps", "ud_qps", "srqs", "cqs", "mrs", "mws")
_OTHER_NAMES = """
    rx_pkts rx_bytes tx_pkts tx_bytes tx_roce_errors tx_roce_discards rx_roce_errors rx_roce_discards
    resize_cq_cnt recoverable_errors unrecoverable_err local_qp_op_err local_protection_err mem_mgmt_op_err
    res_exceed_max res_length_mismatch res_exceeds_wqe res_opcode_err res_unsup_opcode res_unaligned_atomic
    res_rx_domain_err res_rx_no_perm res_rx_range_err res_rx_pci_err
    res_tx_invalid_rkey res_tx_domain_err res_tx_no_perm res_tx_range_err res_tx_pci_err
    res_irrq_oflow res_rem_inv_err res_mem_err res_srq_err res_cmp_err res_invalid_dup_rkey res_wqe_format_err
    res_cq_load_err res_srq_load_err
"""
_REFRESH_SECONDS = 1.0


class BnxtRe(Card):
    device_prefix = "bnxt_re"
    counter_names = (
        *(f"active_{resource}" for resource in _RESOURCES),
        *(f"watermark_{resource}" for resource in _RESOURCES),
        *_EVENTS,
        *_FAILED_SENDS,
        *_OTHER_NAMES.split(),
    )
    model = Model(
        bus_driver="bnxt_en",
        vendor_id=0x14E4,
        device_id=0x16D7,
        pcie_speed="8.0 GT/s PCIe",
        pcie_lanes=8,
        files={
            "fw_ver": "214.0.194.0",
            "hca_type": "Broadcom NetXtreme-C/E RoCE Driver HCA",
            "ports/1/rate": "25 Gb/sec (1X EDR)",
        },
    )

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._shown_traffic = self._traffic()
        self._refresh_at = 0.0
        self._watermarks = self._queue_pairs()

    def moving_counters(self) -> dict[str, int]:
        counters = self.device.counters
        return {
            **self._shown_traffic,
            **{f"active_{resource}": count for resource, count in self._queue_pairs().items()},
            **{f"watermark_{resource}": count for resource, count in self._watermarks.items()},
            **{name: counters.values[event] for name, event in _EVENTS.items()},
            **{name: counters.failed_sends[status] for name, status in _FAILED_SENDS.items()},
            "res_exceeds_wqe": counters.failed_receives[work.REMOTE_INVALID_REQUEST],
        }

    def _traffic(self) -> dict[str, int]:
        sent = self.device.counters.sent.total(multicast=False)
        received = self.device.counters.received.total(multicast=False)
        return {
            "tx_pkts": sent.packets,
            "tx_bytes": sent.bytes,
            "rx_pkts": received.packets,
            "rx_bytes": received.bytes,
        }

    def clock_moved(self) -> None:
        now = self.device.now
        if now >= self._refresh_at:
            self._shown_traffic = self._traffic()
            self._refresh_at = (now // _REFRESH_SECONDS + 1) * _REFRESH_SECONDS

    def next_refresh(self) -> float | None:
        return None if self._shown_traffic == self._traffic() else self._refresh_at

    def _queue_pairs(self) -> dict[str, int]:
        made = Counter(queue_pair.transport for queue_pair in self.device.queue_pairs.values())
        # QP 1 is among them all, and of neither kind.
        return {"qps": 1 + len(self.device.queue_pairs), "rc_qps": made[opcodes.RC], "ud_qps": made[opcodes.UD]}

    def queue_pair_created(self) -> None:
        for resource, count in self._queue_pairs().items():
            self._watermarks[resource] = max(self._watermarks[resource], count)

    def connected_port(self, qpn: int, remote_qpn: int, flow_label: int) -> int:
        return datagram_source_port(qpn)


PROFILE = Profile(
    "bnxt_re",
    BnxtRe,
    faults=(COUNTER_SKEW, PACKET_SKEW, CORRUPT_PAYLOAD),
    gid_types=(ROCE_V1, ROCE_V2),
    counted_framing=18,  # assumed: the Ethernet header and the FCS
    ack_runs=range(8, 33),
    uc_refusal=errno.EINVAL,
    atomics=False,
    multicast=False,
)
