"""The names that node_exporter gives the counters, after `node_infiniband_` and before `_total`, and those in sysfs."""

_RENAMED = {
    "counters": {
        "excessive_buffer_overrun_errors": "excessive_buffer_overrun_errors",
        "link_downed": "link_downed",
        "link_error_recovery": "link_error_recovery",
        "local_link_integrity_errors": "local_link_integrity_errors",
        "multicast_packets_received": "multicast_rcv_packets",
        "multicast_packets_transmitted": "multicast_xmit_packets",
        "port_constraint_errors_received": "port_rcv_constraint_errors",
        "port_constraint_errors_transmitted": "port_xmit_constraint_errors",
        "port_data_received_bytes": "port_rcv_data",
        "port_data_transmitted_bytes": "port_xmit_data",
        "port_discards_received": "port_rcv_discards",
        "port_discards_transmitted": "port_xmit_discards",
        "port_errors_received": "port_rcv_errors",
        "port_packets_received": "port_rcv_packets",
        "port_packets_transmitted": "port_xmit_packets",
        "port_receive_remote_physical_errors": "port_rcv_remote_physical_errors",
        "port_receive_switch_relay_errors": "port_rcv_switch_relay_errors",
        "port_transmit_wait": "port_xmit_wait",
        "symbol_error": "symbol_error",
        "unicast_packets_received": "unicast_rcv_packets",
        "unicast_packets_transmitted": "unicast_xmit_packets",
        "vl15_dropped": "VL15_dropped",
    },
    "counters_ext": {
        "legacy_data_received_bytes": "port_rcv_data_64",
        "legacy_data_transmitted_bytes": "port_xmit_data_64",
        "legacy_multicast_packets_received": "port_multicast_rcv_packets",
        "legacy_multicast_packets_transmitted": "port_multicast_xmit_packets",
        "legacy_packets_received": "port_rcv_packets_64",
        "legacy_packets_transmitted": "port_xmit_packets_64",
        "legacy_unicast_packets_received": "port_unicast_rcv_packets",
        "legacy_unicast_packets_transmitted": "port_unicast_xmit_packets",
    },
    "hw_counters": {
        "duplicate_requests_packets": "duplicate_request",
        "implied_nak_seq_errors": "implied_nak_seq_err",
        "local_ack_timeout_errors": "local_ack_timeout_err",
        "np_cnp_packets_sent": "np_cnp_sent",
        "np_ecn_marked_roce_packets_received": "np_ecn_marked_roce_packets",
        "out_of_buffer_drops": "out_of_buffer",
        "out_of_sequence_packets_received": "out_of_sequence",
        "packet_sequence_errors": "packet_seq_err",
        "req_cqes_errors": "req_cqe_error",
        "req_cqes_flush_errors": "req_cqe_flush_error",
        "req_remote_invalid_request_errors": "req_remote_invalid_request",
        "resp_cqes_errors": "resp_cqe_error",
        "resp_cqes_flush_errors": "resp_cqe_flush_error",
        "resp_local_length_errors": "resp_local_length_error",
        "rnr_nak_retry_packets_received": "rnr_nak_retry_err",
        "roce_adp_retransmits": "roce_adp_retrans",
        "roce_adp_retransmits_timeout": "roce_adp_retrans_to",
        "roce_slow_restart": "roce_slow_restart_trans",
        "roce_slow_restart_used": "roce_slow_restart",
        "rp_cnp_ignored_packets_received": "rp_cnp_ignored",
        "rp_cnp_packets_handled": "rp_cnp_handled",
        "rx_dct_connect_requests": "rx_dct_connect",
        "rx_icrc_encapsulated_errors": "rx_icrc_encapsulated",
    },
}
_SOURCES = {metric: (folder, name) for folder, names in _RENAMED.items() for metric, name in names.items()}


def source_of(metric: str) -> tuple[str, str]:
    """The folder and the counter. One that is not listed has kept its name in `hw_counters`."""
    name = metric.removesuffix("_total")
    return _SOURCES.get(name, ("hw_counters", name))
