"""What is said on the verbs socket. `module_utils/verbs/emulator.py` is the other end.

A frame is its body's length, its kind, and the body. A CALL is a JSON object that names a method, and gets a
REPLY with a `result`, or an `errno` and a `message`. RECEIVES gets a REPLY too. SENDS gets none. Both open with
a queue pair's number, followed by records. COMPLETIONS come unasked.
"""

from __future__ import annotations

import struct

VERSION = 2
FRAME = struct.Struct("<IB")
CALL, REPLY, SENDS, RECEIVES, COMPLETIONS = range(5)
LARGEST_FRAME = 1 << 20

# Records have the first fields of their namesakes in `core.work`.
QPN = struct.Struct("<I")
SEND_REQUEST = struct.Struct("<QBIQQQIIQQ16sHBIII")
RECEIVE_REQUEST = struct.Struct("<QIQQ")
COMPLETION = struct.Struct("<IQ?BQ?II")


def frame(kind: int, body: bytes) -> bytes:
    return FRAME.pack(len(body), kind) + body
