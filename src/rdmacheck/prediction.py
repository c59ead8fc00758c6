"""What a loss-free workload puts on the wire, from the protocol alone.

Bytes are whole IP datagrams, which is what rxe counts: IP, UDP, the transport headers, payload, padding and ICRC.
"""

from dataclasses import dataclass

from rdmacheck.errors import InputError
from rdmacheck.plan.workload import ATOMICS, oversize_datagram

_UDP, _BTH, _ICRC = 8, 12, 4
FIXED_BYTES = {4: 20 + _UDP + _BTH + _ICRC, 6: 40 + _UDP + _BTH + _ICRC}
_DETH, _RETH, _AETH, _IMMEDIATE, _ATOMIC_ETH, _ATOMIC_ACK_ETH = 8, 16, 4, 4, 28, 8
#: rxe asks for an ACK on a message's last packet, and on every 66th within it.
_PACKETS_PER_ACK = 66


@dataclass(frozen=True)
class Flow:
    """What one side sends. `acknowledgements` are the whole bytes of packets that only acknowledge."""

    packets: int = 0
    payload: int = 0
    headers: int = 0
    padding: int = 0
    acknowledgements: int = 0

    @property
    def bytes(self) -> int:
        return self.payload + self.headers + self.padding + self.acknowledgements

    @property
    def bytes_a_packet(self) -> int:
        """For a flow whose packets are all of one size."""
        return self.bytes // self.packets

    @property
    def parts(self) -> dict[str, int]:
        return {name: size for name, size in vars(self).items() if name != "packets"}

    def amount(self, unit: str) -> int:
        return {"packets": self.packets, "bytes": self.bytes}[unit]

    def __add__(self, other: "Flow") -> "Flow":
        return Flow(*(own + others for own, others in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __mul__(self, times: int) -> "Flow":
        return Flow(*(value * times for value in vars(self).values()))


@dataclass(frozen=True)
class Prediction:
    requester: Flow
    responder: Flow

    @property
    def total(self) -> Flow:
        return self.requester + self.responder

    @property
    def sides(self) -> dict[str, Flow]:
        return {"requester": self.requester, "responder": self.responder}

    def to_json(self) -> dict[str, dict[str, int]]:
        return {side: {"packets": flow.packets, "bytes": flow.bytes} for side, flow in self.sides.items()}


def predict(transport: str, op: str, size: int, count: int, mtu: int, ip: int) -> Prediction:
    """`mtu` is the path MTU, and `ip` is 4 or 6."""
    if transport == "ud" and size > mtu:
        raise InputError(oversize_datagram(size, mtu))
    fixed = FIXED_BYTES[ip]
    packets = max(1, -(-size // mtu))

    def data(extra_headers: int) -> Flow:
        return Flow(packets, size, packets * fixed + extra_headers, -size % 4)

    if op in ATOMICS:
        request = Flow(1, headers=fixed + _ATOMIC_ETH)
        response = Flow(1, acknowledgements=fixed + _AETH + _ATOMIC_ACK_ETH)
    elif op == "read":
        request = Flow(1, headers=fixed + _RETH)
        response = data(_AETH * min(packets, 2))
    else:
        request = data(_DETH * (transport == "ud") + _RETH * op.startswith("write") + _IMMEDIATE * op.endswith("_imm"))
        acks = -(-packets // _PACKETS_PER_ACK) if transport == "rc" else 0
        response = Flow(acks, acknowledgements=acks * (fixed + _AETH))
    return Prediction(request * count, response * count)
