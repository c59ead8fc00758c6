"""The base transport header's opcodes, as a table."""

from __future__ import annotations

RC, UC, UD, CONGESTION = 0x00, 0x20, 0x60, 0x80
TRANSPORTS = {"rc": RC, "uc": UC, "ud": UD}

# What a packet asks for or answers. The first six are requests.
SEND, WRITE, READ, ATOMIC, ATOMIC_WRITE, UNSUPPORTED, READ_RESPONSE, ACK, ATOMIC_ACK, NOTIFICATION = range(10)

SEND_FIRST, WRITE_FIRST = 0x00, 0x06
# The packets of a SEND or WRITE, as steps from its first opcode. One more step adds an immediate to LAST or ONLY.
MIDDLE, LAST, ONLY = 1, 2, 4
READ_REQUEST = 0x0C
READ_FIRST, READ_MIDDLE, READ_LAST, READ_ONLY = 0x0D, 0x0E, 0x0F, 0x10
ACKNOWLEDGE, ATOMIC_ACKNOWLEDGE = 0x11, 0x12
COMPARE_SWAP, FETCH_ADD, ATOMIC_WRITE_ONLY = 0x13, 0x14, 0x1D
SHORT_MESSAGES = (RC + SEND_FIRST + ONLY, RC + WRITE_FIRST + ONLY)
UD_SEND = UD + SEND_FIRST + ONLY
CNP = 0x81
CNP_RESERVED_BYTES = 16

# The ACK extended header's syndromes.
SYNDROME_TYPE = 0xE0
ACK_UNLIMITED, RNR_NAK = 0x1F, 0x20
NAK_SEQUENCE, NAK_INVALID_REQUEST, NAK_ACCESS, NAK_OPERATION = 0x60, 0x61, 0x62, 0x63


class Opcode:
    """`extension` is the size of the headers between the base header and the payload."""

    __slots__ = ("code", "extension", "first", "immediate", "is_request", "kind", "last", "transport")

    def __init__(
        self, code: int, kind: int, extension: int, first: bool = True, last: bool = True, immediate: bool = False
    ) -> None:
        self.code = code
        self.transport = code & 0xE0
        self.kind = kind
        self.is_request = kind <= UNSUPPORTED
        self.extension = extension + 4 * immediate
        self.first = first
        self.last = last
        self.immediate = immediate


def _message(code: int, kind: int, opening: int) -> list[Opcode]:
    return [
        Opcode(code, kind, opening, last=False),
        Opcode(code + MIDDLE, kind, 0, first=False, last=False),
        Opcode(code + LAST, kind, 0, first=False),
        Opcode(code + LAST + 1, kind, 0, first=False, immediate=True),
        Opcode(code + ONLY, kind, opening),
        Opcode(code + ONLY + 1, kind, opening, immediate=True),
    ]


OPCODES = {
    opcode.code: opcode
    for opcode in (
        *_message(RC + SEND_FIRST, SEND, 0),
        *_message(RC + WRITE_FIRST, WRITE, 16),
        *_message(UC + SEND_FIRST, SEND, 0),
        *_message(UC + WRITE_FIRST, WRITE, 16),
        Opcode(READ_REQUEST, READ, 16),
        Opcode(READ_FIRST, READ_RESPONSE, 4, last=False),
        Opcode(READ_MIDDLE, READ_RESPONSE, 0, first=False, last=False),
        Opcode(READ_LAST, READ_RESPONSE, 4, first=False),
        Opcode(READ_ONLY, READ_RESPONSE, 4),
        Opcode(ACKNOWLEDGE, ACK, 4),
        Opcode(ATOMIC_ACKNOWLEDGE, ATOMIC_ACK, 12),
        Opcode(COMPARE_SWAP, ATOMIC, 28),
        Opcode(FETCH_ADD, ATOMIC, 28),
        Opcode(ATOMIC_WRITE_ONLY, ATOMIC_WRITE, 16),
        # SEND with invalidate and FLUSH are counted as rxe counts them, and then refused.
        Opcode(0x16, UNSUPPORTED, 4, first=False),
        Opcode(0x17, UNSUPPORTED, 4),
        Opcode(0x1C, UNSUPPORTED, 20),
        Opcode(UD_SEND, SEND, 8),
        Opcode(UD_SEND + 1, SEND, 8, immediate=True),
        Opcode(CNP, NOTIFICATION, CNP_RESERVED_BYTES),
    )
}
