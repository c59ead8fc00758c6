"""Cut a work request into packets."""

from __future__ import annotations

from . import opcodes, work
from .packets import ACK_REQUEST, ATOMIC_ETH, DETH, PSN_MASK, RETH, SOLICITED, WORD, Route, packet_count
from .work import Domain, SendRequest

SENDS = (work.OP_SEND, work.OP_SEND_IMM)

_PACKETS_PER_ACK = 66
_WITH_IMMEDIATE = (work.OP_SEND_IMM, work.OP_WRITE_IMM)
_ONLY = {
    work.OP_SEND: opcodes.SEND_FIRST + opcodes.ONLY,
    work.OP_SEND_IMM: opcodes.SEND_FIRST + opcodes.ONLY + 1,
    work.OP_WRITE: opcodes.WRITE_FIRST + opcodes.ONLY,
    work.OP_WRITE_IMM: opcodes.WRITE_FIRST + opcodes.ONLY + 1,
}
_ALLOWED = {opcodes.RC: (*range(7), work.OP_ATOMIC_WRITE), opcodes.UC: range(work.OP_READ), opcodes.UD: SENDS}


class Message:
    """A work request, its PSNs and its memory. `buffer` is None if the request cannot be carried out.

    A fetch is a READ or an atomic: it is one packet, and only its own answer completes it.
    """

    __slots__ = ("buffer", "end_psn", "first_psn", "is_fetch", "request")

    def __init__(self, request: SendRequest, domain: Domain, transport: int, mtu: int, first_psn: int) -> None:
        op, length = request.op, request.length
        is_atomic = op > work.OP_READ
        self.request = request
        self.is_fetch = op >= work.OP_READ
        self.first_psn = first_psn
        is_one_packet = length <= mtu or is_atomic or transport == opcodes.UD
        self.end_psn = first_psn + (1 if is_one_packet else packet_count(length, mtu))
        is_valid = op in _ALLOWED[transport] and 8 * is_atomic <= length <= work.LARGEST_MESSAGE
        self.buffer = domain.local(request.key, request.offset, length) if is_valid else None


def datagram(route: Route, message: Message, buffer: work.Buffer, source_qpn: int) -> bytes:
    request = message.request
    immediate = request.op == work.OP_SEND_IMM
    headers = DETH.pack(request.qkey, source_qpn) + (WORD.pack(request.immediate) if immediate else b"")
    payload = buffer[request.offset : request.offset + request.length]
    code = opcodes.UD_SEND + immediate + SOLICITED * request.solicited
    return route.encode(code, message.first_psn & PSN_MASK, headers + payload)


class Segmenter:
    """Makes the request packets of one RC or UC connection."""

    def __init__(self, transport: int, mtu: int) -> None:
        self._transport = transport
        self._mtu = mtu
        self._ack_request = ACK_REQUEST if transport == opcodes.RC else 0
        self._since_ack_request = 0

    def only(self, route: Route, message: Message, buffer: work.Buffer) -> bytes:
        """A SEND or WRITE that fits one packet."""
        request = message.request
        op, offset = request.op, request.offset
        code = self._transport + _ONLY[op]
        headers = b"" if op in SENDS else RETH.pack(request.remote_address, request.rkey, request.length)
        if op in _WITH_IMMEDIATE:
            headers += WORD.pack(request.immediate)
        if request.solicited and op != work.OP_WRITE:
            code |= SOLICITED
        self._since_ack_request = 0
        body = headers + buffer[offset : offset + request.length]
        return route.encode(code, message.first_psn & PSN_MASK | self._ack_request, body)

    def data(self, route: Route, message: Message, buffer: work.Buffer, psns: range) -> list[bytes]:
        """Some packets of a longer SEND or WRITE."""
        request, mtu, encode = message.request, self._mtu, route.encode
        first, last = message.first_psn, message.end_psn - 1
        base = self._transport + (opcodes.SEND_FIRST if request.op in SENDS else opcodes.WRITE_FIRST)
        offset = request.offset + (psns.start - first) * mtu
        packets = []
        for psn in psns:
            code, headers, end = base + opcodes.MIDDLE, b"", offset + mtu
            if psn == first:
                code = base
                if request.op not in SENDS:
                    headers = RETH.pack(request.remote_address, request.rkey, request.length)
            if psn == last:
                code, end = base + opcodes.LAST, request.offset + request.length
                if request.op in _WITH_IMMEDIATE:
                    code, headers = code + 1, headers + WORD.pack(request.immediate)
                if request.solicited and request.op != work.OP_WRITE:
                    code |= SOLICITED
            word = psn & PSN_MASK
            self._since_ack_request += 1
            if psn == last or self._since_ack_request == _PACKETS_PER_ACK:
                self._since_ack_request = 0
                word |= self._ack_request
            packets.append(encode(code, word, headers + buffer[offset:end]))
            offset = end
        return packets

    def fetch(self, route: Route, message: Message, buffer: work.Buffer, psn: int) -> bytes:
        """The request for the answers from `psn` on."""
        request = message.request
        address, key = request.remote_address, request.rkey
        if request.op == work.OP_READ:
            done = (psn - message.first_psn) * self._mtu
            code, body = opcodes.READ_REQUEST, RETH.pack((address + done) % 2**64, key, request.length - done)
        elif request.op == work.OP_ATOMIC_WRITE:
            value = buffer[request.offset : request.offset + 8]
            code, body = opcodes.ATOMIC_WRITE_ONLY, RETH.pack(address, key, 8) + value
        elif request.op == work.OP_FETCH_ADD:
            code, body = opcodes.FETCH_ADD, ATOMIC_ETH.pack(address, key, request.compare_add, 0)
        else:
            code, body = opcodes.COMPARE_SWAP, ATOMIC_ETH.pack(address, key, request.swap, request.compare_add)
        self._since_ack_request = 0
        return route.encode(code, psn & PSN_MASK | ACK_REQUEST, body)
