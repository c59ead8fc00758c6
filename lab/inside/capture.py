"""Write the frames that cross one interface to a pcap file. Runs in the fabric.

Usage: capture.py INTERFACE FILE COUNT SECONDS STOP_FILE

Prints `listening`, and at the end the numbers of frames written and missed. It ends at either limit, or once
STOP_FILE exists and the frames that came before it are written.
"""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import sys
import time
from typing import BinaryIO

_ALL_PROTOCOLS = 3
_SO_TIMESTAMP, _SO_RCVBUFFORCE = 29, 33
_SOL_PACKET, _PACKET_STATISTICS = 263, 6
_BUFFER_BYTES = 32 << 20
_LARGEST_FRAME = 1 << 17
_ETHERNET = 1
_FILE_HEADER = struct.pack("=IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, _LARGEST_FRAME, _ETHERNET)
_TIMEVAL = struct.Struct("ll")
_PAUSE_SECONDS = 0.02


def _listen(interface: str) -> socket.socket:
    # With no protocol it hears nothing until it is bound, and so nothing of other interfaces.
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    tap.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
    tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    with contextlib.suppress(PermissionError):
        tap.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER_BYTES)
    tap.bind((interface, _ALL_PROTOCOLS))
    tap.setblocking(False)
    return tap


def _next_record(tap: socket.socket) -> bytes | None:
    try:
        frame, ancillary, _, _ = tap.recvmsg(_LARGEST_FRAME, socket.CMSG_SPACE(_TIMEVAL.size))
    except OSError:
        # Nothing is waiting, or the link is down for now.
        return None
    seconds, microseconds = _TIMEVAL.unpack(ancillary[0][2])
    return struct.pack("=4I", seconds, microseconds, len(frame), len(frame)) + frame


def _copy(tap: socket.socket, output: BinaryIO, count: int, seconds: float, stop_file: str) -> int:
    written, deadline = 0, time.monotonic() + seconds
    is_stopping = False
    while written < count and time.monotonic() < deadline:
        record = _next_record(tap)
        if record is not None:
            output.write(record)
            written += 1
        elif is_stopping:
            break
        elif os.path.exists(stop_file):
            is_stopping = True
        else:
            time.sleep(_PAUSE_SECONDS)
    return written


def _main(interface: str, path: str, count: str, seconds: str, stop_file: str) -> None:
    # Unbuffered, so that the file is whole however this ends.
    with _listen(interface) as tap, open(path, "wb", buffering=0) as output:
        output.write(_FILE_HEADER)
        print("listening", flush=True)
        written = _copy(tap, output, int(count), float(seconds), stop_file)
        _, missed = struct.unpack("II", tap.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))
    print(written, missed)


if __name__ == "__main__":
    try:
        _main(*sys.argv[1:])
    except OSError as error:
        sys.exit(error.strerror)
