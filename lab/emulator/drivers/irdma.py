"""An Intel E810 in RoCE mode. It counts traffic as the IP MIB does, apart for each IP version."""

from __future__ import annotations

import errno

from ..core.driver import Profile
from ..core.faults import CORRUPT_PAYLOAD, COUNTER_SKEW, MULTICAST_LEAK, PACKET_SKEW
from .card import Card, Model

#: The core's count behind each counter.
_EVENTS = {
    "iwInRdmaReads": "reads_served",
    "iwInRdmaSends": "sends_served",
    "iwInRdmaWrites": "writes_served",
    "iwOutRdmaReads": "reads_done",
    "iwOutRdmaSends": "sends_done",
    "iwOutRdmaWrites": "writes_done",
    "RxUDP": "rcvd_pkts",
    "TxUDP": "sent_pkts",
    # Assumed: it is the only counter of resends that the driver has.
    "tcpRetransSegs": "resent_packets",
}
_NAMES_FOR_EACH_IP = """
    InOctets InPkts InMcastOctets InMcastPkts InDiscards InReasmRqd InTruncatedPkts
    OutOctets OutPkts OutMcastOctets OutMcastPkts OutNoRoutes OutSegRqd
"""
_OTHER_NAMES = """
    cnpHandled cnpIgnored cnpSent RxECNMrkd rxVlanErrors iwRdmaBnd iwRdmaInv
    tcpInOptErrors tcpInProtoErrors tcpInSegs tcpOutSegs
"""


class Irdma(Card):
    device_prefix = "irdma"
    counter_names = (
        *(f"ip4{name}" for name in _NAMES_FOR_EACH_IP.split()),
        *(f"ip6{name}" for name in _NAMES_FOR_EACH_IP.split()),
        *_EVENTS,
        *_OTHER_NAMES.split(),
    )
    model = Model(
        bus_driver="ice",
        vendor_id=0x8086,
        device_id=0x159B,
        pcie_speed="16.0 GT/s PCIe",
        pcie_lanes=8,
        files={"fw_ver": "1.72", "ports/1/rate": "25 Gb/sec (1X EDR)"},
    )

    def moving_counters(self) -> dict[str, int]:
        counters = self.device.counters
        values = {name: counters.values[event] for name, event in _EVENTS.items()}
        for version in (4, 6):
            for direction, traffic in ("In", counters.received), ("Out", counters.sent):
                prefix = f"ip{version}{direction}"
                values[f"{prefix}Pkts"], values[f"{prefix}Octets"] = traffic.total(version)
                values[f"{prefix}McastPkts"], values[f"{prefix}McastOctets"] = traffic.total(version, multicast=True)
        return values


PROFILE = Profile(
    "irdma",
    Irdma,
    faults=(COUNTER_SKEW, PACKET_SKEW, CORRUPT_PAYLOAD, MULTICAST_LEAK),
    ack_runs=range(8, 33),
    uc_refusal=errno.EOPNOTSUPP,
    atomics=False,
)
