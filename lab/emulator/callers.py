"""Who is at the other end of a Unix socket, and what they may do."""

from __future__ import annotations

import os
import socket
import struct

CAP_NET_ADMIN, CAP_NET_RAW = 12, 13
#: A Q_Key with this bit needs CAP_NET_RAW.
CONTROLLED_QKEY = 0x80000000
_CREDENTIALS = struct.Struct("iII")


class Caller:
    def __init__(self, connection: socket.socket) -> None:
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        self.pid, uid, _ = _CREDENTIALS.unpack(credentials)
        #: Root, or the daemon's own user, who could end it with a signal anyway.
        self.is_owner: bool = uid in (0, os.geteuid())

    def has(self, capability: int) -> bool:
        """Other users' capabilities do not count: anyone has them all in a user namespace of their own."""
        if not self.is_owner:
            return False
        try:
            with open(f"/proc/{self.pid}/status", "rb") as status:
                effective = next(line.split()[1] for line in status if line.startswith(b"CapEff:"))
        except OSError:
            return True  # An owner from outside the daemon's PID namespace.
        return bool(int(effective, 16) >> capability & 1)
