"""A fleet with no hosts behind it, which answers like surveyed mlx5 hosts and measures what it is handed."""

import ipaddress
from collections import Counter
from dataclasses import dataclass

import msgspec

from rdmacheck.engine.fleet import Fleet, Reply

#: A ConnectX-6 on RoCE has about so many files in each folder.
_COUNTERS = {
    "counters": """excessive_buffer_overrun_errors link_downed link_error_recovery local_link_integrity_errors
        multicast_rcv_packets multicast_xmit_packets port_rcv_constraint_errors port_rcv_data port_rcv_errors
        port_rcv_packets port_rcv_remote_physical_errors port_rcv_switch_relay_errors port_xmit_constraint_errors
        port_xmit_data port_xmit_discards port_xmit_packets port_xmit_wait symbol_error unicast_rcv_packets
        unicast_xmit_packets VL15_dropped""",
    "hw_counters": """duplicate_request implied_nak_seq_err local_ack_timeout_err np_cnp_sent out_of_buffer
        np_ecn_marked_roce_packets out_of_sequence packet_seq_err req_cqe_error req_cqe_flush_error
        req_remote_access_errors req_remote_invalid_request resp_cqe_error resp_cqe_flush_error resp_local_length_error
        resp_remote_access_errors rnr_nak_retry_err roce_adp_retrans roce_adp_retrans_to roce_slow_restart
        rp_cnp_handled rp_cnp_ignored rx_atomic_requests rx_icrc_encapsulated rx_read_requests rx_write_requests""",
}
_FOLDERS = {folder: {"values": dict.fromkeys(names.split(), 0)} for folder, names in _COUNTERS.items()}


@dataclass(frozen=True)
class ShareSize:
    bytes: int
    jobs: int
    peers: int


class StandInFleet(Fleet):
    def __init__(self, hosts, rails, leaf_size=None):
        """Each leaf is a subnet. With no `leaf_size`, each rail is."""
        self._numbers = {f"gpu{number:05}": number for number in range(hosts)}
        self.hosts = list(self._numbers)
        self._rails, self._leaf_size = rails, leaf_size or hosts
        self.shares = {}

    def variable(self, host, name):
        return None

    def run(self, function, requests, seconds=None):
        for host, request in requests.items():
            if request["state"] == "started":
                yield Reply(host, self._started(self._numbers[host]))
                continue
            self.shares[host] = ShareSize(*map(len, (msgspec.json.encode(request), request["jobs"], request["peers"])))
            yield Reply(host, {})

    def _started(self, number):
        return {
            "endpoint": [str(ipaddress.ip_address("198.18.0.1") + number), 40_000],
            "pad": "00" * 32,
            "kernel": "6.12.0",
            "ports": [self._port(number, rail) for rail in range(self._rails)],
        }

    def _port(self, number, rail):
        leaf, seat = divmod(number, self._leaf_size)
        bits = (self._leaf_size + 1).bit_length()
        network = ipaddress.ip_address("10.0.0.0") + (rail << 20) + (leaf << bits)
        prefix = f"2001:db8:{rail:x}:{leaf:x}::"
        return {
            "device": f"mlx5_{rail}",
            "port": 1,
            "link": {"state": "ACTIVE", "instance": 1, "downs": 0},
            "identity": {"driver": "mlx5_core", "hca_type": "MT4125", "node_type": "CA", "firmware": "22.39.1002"},
            "link_layer": "Ethernet",
            "netdev": f"data{rail}",
            "netdev_mtu": 9000,
            "active_mtu": 4096,
            "lifespan": 10,
            "pci": f"0000:{0x10 + rail:02x}:00.0",
            "gids": {
                "4": {"gid": f"::ffff:{network + seat + 1}", "index": 3, "subnet": f"{network}/{32 - bits}"},
                "6": {"gid": f"{prefix}{seat + 1:x}", "index": 5, "subnet": f"{prefix}/64"},
            },
            "counters": _FOLDERS,
        }


@dataclass(frozen=True)
class Load:
    jobs: int
    on_busiest_port: int
    #: A job waits for the one before it on each of its ports.
    longest_chain: int
    groups: int


def load_of(jobs):
    by_port, depths = Counter(), {}
    for job in jobs:
        by_port.update(job.ends)
        depths.update(dict.fromkeys(job.ends, 1 + max(depths.get(end, 0) for end in job.ends)))
    groups = {job.group for job in jobs if hasattr(job, "group")}
    return Load(len(jobs), max(by_port.values()), max(depths.values()), len(groups))
