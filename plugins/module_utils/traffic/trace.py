"""Trace the routers that RoCE flows cross, with ordinary UDP sockets of the same 5-tuples and no privilege."""

from __future__ import annotations

import contextlib
import select
import socket
import threading
import time
from typing import Callable, Iterable, Sequence

_ROCE_PORT = 4791
_MOST_HOPS = 8
_ATTEMPTS = 3
_ANSWER_SECONDS = 0.25
_NAME_SECONDS = 1.0
#: By family: the level, then its options for the error queue, the TTL and the traffic class.
_OPTIONS = {
    socket.AF_INET: (socket.IPPROTO_IP, 11, socket.IP_TTL, socket.IP_TOS),
    socket.AF_INET6: (socket.IPPROTO_IPV6, 25, socket.IPV6_UNICAST_HOPS, socket.IPV6_TCLASS),
}
#: The origin and type in a `sock_extended_err`, for ICMP and ICMPv6.
_TIME_EXCEEDED = (bytes([2, 11]), bytes([3, 3]))
#: Where the router's address lies in the `sockaddr` that follows it.
_ROUTER_ADDRESS = {socket.AF_INET: slice(20, 24), socket.AF_INET6: slice(24, 40)}

_names: dict[str, str] = {}
_asked: set[str] = set()


class Tracer:
    def __init__(self, source: str, destination: str, netdev: str, traffic_class: int) -> None:
        self._source, self._destination, self._netdev, self._traffic_class = source, destination, netdev, traffic_class
        self._family = socket.AF_INET6 if ":" in source else socket.AF_INET
        self._level, self._errors_option, self._ttl_option, self._class_option = _OPTIONS[self._family]

    def trace(self, source_ports: Sequence[int], check_time: Callable[[], None]) -> list[list[str | None]]:
        """For each source port, the routers in order. None stands for one that did not answer."""
        with contextlib.ExitStack() as cleanup:
            probes = {}
            for port in set(source_ports):
                # A port that another program holds leaves that flow untraced.
                with contextlib.suppress(OSError):
                    probes[port] = self._open(port, cleanup)
            steps = []
            for ttl in range(1, _MOST_HOPS + 1):
                check_time()
                routers = self._step(probes, ttl)
                if not routers:
                    break
                steps.append(routers)
        return [[routers.get(port) for routers in steps] for port in source_ports]

    def _open(self, port: int, cleanup: contextlib.ExitStack) -> socket.socket:
        probe = cleanup.enter_context(socket.socket(self._family, socket.SOCK_DGRAM))
        probe.setblocking(False)
        probe.setsockopt(self._level, self._errors_option, 1)
        probe.setsockopt(self._level, self._class_option, self._traffic_class)
        # Before Linux 5.7 this needs privilege, and the source address alone has to choose the route.
        with contextlib.suppress(PermissionError):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, self._netdev.encode())
        probe.bind((self._source, port))
        probe.connect((self._destination, _ROCE_PORT))
        return probe

    def _step(self, probes: dict[int, socket.socket], ttl: int) -> dict[int, str]:
        """A lossy link drops probes too, so those that got no answer are repeated while others do get one."""
        routers: dict[int, str] = {}
        for _unused in range(_ATTEMPTS):
            answers = self._ask({port: probe for port, probe in probes.items() if port not in routers}, ttl)
            if not answers:
                break
            routers.update(answers)
        return routers

    def _ask(self, probes: dict[int, socket.socket], ttl: int) -> dict[int, str]:
        poller, waiting = select.poll(), {}
        for port, probe in probes.items():
            # A late answer to an earlier probe must not pass for this one's.
            self._read_router(probe)
            with contextlib.suppress(OSError):
                probe.setsockopt(self._level, self._ttl_option, ttl)
                probe.send(b"")
                poller.register(probe, select.POLLERR)
                waiting[probe.fileno()] = port
        routers = {}
        while waiting:
            ready = poller.poll(_ANSWER_SECONDS * 1000)
            if not ready:
                break
            for descriptor, _unused in ready:
                poller.unregister(descriptor)
                port = waiting.pop(descriptor)
                router = self._read_router(probes[port])
                if router:
                    routers[port] = router
        return routers

    def _read_router(self, probe: socket.socket) -> str | None:
        try:
            messages = probe.recvmsg(0, 256, socket.MSG_ERRQUEUE)[1]
        except OSError:
            return None
        for level, option, error in messages:
            if (level, option) == (self._level, self._errors_option) and error[4:6] in _TIME_EXCEEDED:
                return socket.inet_ntop(self._family, error[_ROUTER_ADDRESS[self._family]])
        return None


def names_of(addresses: Iterable[str]) -> dict[str, str]:
    """What reverse lookups give in time. Each address is asked for once, so a dead name server costs one wait."""
    wanted = set(addresses)
    lookups = [threading.Thread(target=_look_up, args=(address,), daemon=True) for address in wanted - _asked]
    _asked.update(wanted)
    give_up = time.monotonic() + _NAME_SECONDS
    for lookup in lookups:
        lookup.start()
    for lookup in lookups:
        lookup.join(max(0.0, give_up - time.monotonic()))
    return {address: _names[address] for address in wanted if address in _names}


def _look_up(address: str) -> None:
    with contextlib.suppress(OSError, UnicodeError):
        _names[address] = socket.gethostbyaddr(address)[0]
