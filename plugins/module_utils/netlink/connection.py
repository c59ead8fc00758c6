"""A netlink socket on which every request ends by a deadline."""

from __future__ import annotations

# `socket` and `threading` take longer to import than all of an audit's reads.
import _socket as socket
import _thread
import errno
import os
import time

from ..support.light_typing import Callable
from . import codec
from .codec import NetlinkError

_MAX_DATAGRAM = 1 << 17


class NetlinkSocket:
    """To the kernel's netlink `protocol`, or with `path` to a SOCK_SEQPACKET socket that speaks it."""

    def __init__(self, protocol: int, path: str | None, timeout: float) -> None:
        self._timeout = timeout
        self._sequence = 0
        if path is None:
            self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol)
        else:
            self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        try:
            self._socket.settimeout(timeout)
            self._socket.connect((0, 0) if path is None else path)
        except OSError:
            self._socket.close()
            raise

    def close(self) -> None:
        self._socket.close()

    def request(self, *messages: tuple[int, int, bytes], may_block_for_ever: bool = False) -> list[bytes]:
        """Send (type, flags, payload) messages as one datagram, and return the payloads of the replies.

        The kernel serves a request inside send(), beyond any socket timeout, so another thread sends. A thread in
        an unkillable wait would stop this process from exiting: with `may_block_for_ever`, another process sends.
        """
        self._sequence += 1
        deadline = time.monotonic() + self._timeout
        datagram = b"".join(
            codec.message(kind, codec.REQUEST | flags, self._sequence, payload) for kind, flags, payload in messages
        )
        try:
            if may_block_for_ever:
                from ..support.detached import run_detached

                run_detached(lambda: self._socket.send(datagram), self._socket.fileno())
            else:
                _run_in_thread(lambda: self._socket.send(datagram), self._timeout)
            return self._collect(deadline, until_done=any(flags for _kind, flags, _payload in messages))
        except NetlinkError:
            raise
        except socket.timeout:
            raise NetlinkError(errno.ETIMEDOUT, f"netlink gave no answer within {self._timeout:g} s") from None
        except OSError as error:
            raise NetlinkError(error.errno, f"netlink failed: {error.strerror}") from None

    def _collect(self, deadline: float, until_done: bool) -> list[bytes]:
        replies: list[bytes] = []
        while True:
            remaining = deadline - time.monotonic()
            if remaining <= 0:
                raise socket.timeout
            self._socket.settimeout(remaining)
            datagram = self._socket.recv(_MAX_DATAGRAM)
            if not datagram:
                raise NetlinkError(errno.ECONNRESET, "the device closed its netlink socket")
            for message in codec.messages(datagram):
                if message.sequence != self._sequence:
                    continue  # the late answer to an earlier request
                if message.type in (codec.ERROR, codec.DONE):
                    if message.error():
                        raise NetlinkError(message.error(), os.strerror(message.error()))
                    return replies
                replies.append(message.payload)
                if not until_done:
                    return replies


def _run_in_thread(function: Callable[[], object], timeout: float) -> None:
    failures: list[OSError] = []
    running = _thread.allocate_lock()

    def run() -> None:
        try:
            function()
        except OSError as error:
            failures.append(error)
        finally:
            running.release()

    running.acquire()
    _thread.start_new_thread(run, ())
    has_ended = running.acquire(timeout=timeout)
    if failures:
        raise failures[0]
    if not has_ended:
        raise socket.timeout
