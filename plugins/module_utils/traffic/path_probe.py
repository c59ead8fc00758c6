"""Find out whether ordinary UDP crosses the path that RoCE takes, to tell a blocked port from a dead path."""

from __future__ import annotations

import contextlib
import socket

from .end import End
from .network import ip_address_of

_DATAGRAMS = 5
_WAIT_SECONDS = 2.0
_GREETING = b"rdmacheck path probe"


def probe_plain_udp(end: End, peer_gid: str) -> bool | None:
    """Both ends of a pair call this. True if the peer's datagrams reached this end; None if it could not listen."""
    with contextlib.ExitStack() as cleanup:
        probe = None
        with contextlib.suppress(OSError):
            if end.port["link_layer"] == "Ethernet":
                own = ip_address_of(end.own_address()["gid"])
                scope = (0, socket.if_nametoindex(end.interface)) if own.version == 6 else ()
                unbound = socket.socket(socket.AF_INET if own.version == 4 else socket.AF_INET6, socket.SOCK_DGRAM)
                cleanup.enter_context(unbound).bind((str(own), 0, *scope))
                probe = unbound
        ports = end.party.exchange(probe.getsockname()[1] if probe else None)
        if probe is None or len(ports) < 2:
            return None
        for _unused in range(_DATAGRAMS):
            with contextlib.suppress(OSError):
                probe.sendto(_GREETING, (str(ip_address_of(peer_gid)), ports[1 - end.party.index], *scope))
        end.party.exchange()
        probe.settimeout(_WAIT_SECONDS)
        try:
            with end.party.waiting():
                return probe.recv(64) == _GREETING
        except OSError:
            return False
