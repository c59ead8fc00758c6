"""Flow control between emulators, which stands in for the lossless Ethernet that RoCE expects.

The kernel's rxe takes packets off the wire as they come. A daemon can be off the CPU while its socket buffer
fills, and neither UC nor the answer to a READ waits for acknowledgements. So a sender keeps only a window of
bytes on the way to each peer. It follows them with a question on another UDP port, and the peer answers once it
has emptied its buffer. Answers say nothing of what arrived, so lost packets never hold the window shut. A peer
that does not answer, as a real kernel does not, is not paced.
"""

from __future__ import annotations

import struct

from .packets import gid_of, ip_address, is_multicast

PACING_PORT = 14791
MESSAGE = struct.Struct(">4s?xxx16sQI")  # magic, is an answer, the GID that was asked, bytes sent so far, window
_MAGIC = b"rcp1"

_UNLIMITED = 1 << 16
#: What a sender may use unasked. Ten of these fit the smallest usual socket buffer.
_FIRST_WINDOW = 40 << 10
_LARGEST_WINDOW = 2 << 20
_WINDOW_SECONDS = 0.5
_REPEAT_SECONDS = 0.25
_PATIENCE_WITH_STRANGERS = 0.5
_PATIENCE_WITH_EMULATORS = 5.0
_MAX_PEERS = 4096


def _buffer_cost(size: int) -> int:
    """What the kernel charges a socket for a datagram: a power-of-two allocation, and its bookkeeping."""
    return max(1024, 1 << (size + 400).bit_length()) + 320


class _Peer:
    def __init__(self) -> None:
        self.sent = self.asked = self.drained = 0
        self.window = _FIRST_WINDOW
        self.asked_at = self.granted_at = float("-inf")
        self.unanswered_since: float | None = None
        self.is_emulator = False
        self.is_silent = False


class Pacer:
    """Set `now` before use, and send what gathers in `questions` after the packets that came before."""

    def __init__(self, buffer_bytes: int) -> None:
        self.now = 0.0
        self.questions: list[tuple[bytes, bytes]] = []
        # The rest of the buffer is for what is not paced: acknowledgements, multicast and first windows.
        self._shared_bytes = buffer_bytes // 2
        self._peers: dict[bytes, _Peer] = {}
        self._grants: dict[bytes, tuple[int, float]] = {}
        self._blocked = False

    def _peer(self, address: bytes) -> _Peer:
        if address not in self._peers:
            if len(self._peers) >= _MAX_PEERS:
                self._peers.clear()
            self._peers[address] = _Peer()
        return self._peers[address]

    def greet(self, address: bytes) -> None:
        if not is_multicast(address):
            self._ask(address, self._peer(address))

    def room(self, address: bytes, size: int) -> int:
        if is_multicast(address):
            return _UNLIMITED
        peer = self._peer(address)
        if not peer.is_silent:
            window = peer.window if self.now - peer.granted_at < _WINDOW_SECONDS else _FIRST_WINDOW
            room = (window - peer.sent + peer.drained) // _buffer_cost(size)
            if room > 0:
                return room
            self._wait(address, peer)
        if not peer.is_silent:
            return 0
        if self.now - peer.asked_at >= _PATIENCE_WITH_EMULATORS:
            self._ask(address, peer)
        return _UNLIMITED

    def _wait(self, address: bytes, peer: _Peer) -> None:
        if peer.asked < peer.sent or peer.unanswered_since is None or self.now - peer.asked_at >= _REPEAT_SECONDS:
            self._ask(address, peer)
        patience = _PATIENCE_WITH_EMULATORS if peer.is_emulator else _PATIENCE_WITH_STRANGERS
        peer.is_silent = peer.unanswered_since is not None and self.now - peer.unanswered_since >= patience
        self._blocked = True

    def charge(self, address: bytes, packets: int, largest: int) -> None:
        peer = self._peers.get(address)
        if peer is not None and not peer.is_silent:
            peer.sent += packets * _buffer_cost(largest)
            if peer.sent - peer.asked >= peer.window // 2:
                self._ask(address, peer)

    def _ask(self, address: bytes, peer: _Peer) -> None:
        peer.asked, peer.asked_at = peer.sent, self.now
        if peer.unanswered_since is None:
            peer.unanswered_since = self.now
        self.questions.append((address, MESSAGE.pack(_MAGIC, False, gid_of(address), peer.sent, 0)))

    def deadline(self) -> float | None:
        """When to try again, if a sender has been refused room since the last call."""
        blocked, self._blocked = self._blocked, False
        return self.now + _REPEAT_SECONDS if blocked else None

    def receive(self, sender: bytes, message: bytes) -> bytes | None:
        """Take a message. If it is a question, return the answer to send once the buffer has been emptied."""
        if len(message) != MESSAGE.size or not message.startswith(_MAGIC):
            return None
        _, is_answer, gid, mark, window = MESSAGE.unpack(message)
        peer = self._peer(ip_address(gid) if is_answer else sender)
        peer.is_emulator, peer.is_silent = True, False
        if not is_answer:
            return MESSAGE.pack(_MAGIC, True, gid, mark, self._grant(sender))
        if peer.drained <= mark <= peer.sent:
            peer.drained, peer.window, peer.granted_at = mark, max(window, _FIRST_WINDOW), self.now
            peer.unanswered_since = None
        return None

    def _grant(self, sender: bytes) -> int:
        """A fair share of the buffer, as far as the windows of other senders leave it free."""
        others = {
            address: (window, granted_at)
            for address, (window, granted_at) in self._grants.items()
            if address != sender and self.now - granted_at < 2 * _WINDOW_SECONDS
        }
        free = self._shared_bytes - sum(window for window, _ in others.values())
        window = max(_FIRST_WINDOW, min(free, self._shared_bytes // (len(others) + 1), _LARGEST_WINDOW))
        self._grants = {**others, sender: (window, self.now)}
        return window
