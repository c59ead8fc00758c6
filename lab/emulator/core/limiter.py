"""The gate in each direction of a port: it can be shut, or limit packets and bits per second."""

from __future__ import annotations

from .packets import LARGEST_OVERHEAD

_BURST_SECONDS = 0.1
_LARGEST_PACKET_BITS = 8 * (4096 + LARGEST_OVERHEAD)


class _Bucket:
    """A token bucket that holds a tenth of a second, and always one packet. A rate of 0 is no limit."""

    def __init__(self, rate: int, packet: int) -> None:
        self._rate = rate
        self._capacity = self._tokens = max(rate * _BURST_SECONDS, packet)
        self._filled_at = 0.0

    def has(self, amount: int, now: float) -> bool:
        self._tokens = min(self._capacity, self._tokens + (now - self._filled_at) * self._rate)
        self._filled_at = now
        return not self._rate or self._tokens >= amount

    def take(self, amount: int) -> None:
        self._tokens -= amount


class Gate:
    """Counts each packet that it drops under exactly one cause."""

    def __init__(self) -> None:
        self.disabled_drops = self.bit_rate_drops = self.packet_rate_drops = 0
        self.configure(enabled=True, packets_per_second=0, bits_per_second=0)

    def configure(self, enabled: bool, packets_per_second: int, bits_per_second: int) -> None:
        self._enabled = enabled
        self._packets = _Bucket(packets_per_second, 1)
        self._bits = _Bucket(bits_per_second, _LARGEST_PACKET_BITS)
        #: Whether `admits` can ever refuse.
        self.restricted = bool(not enabled or packets_per_second or bits_per_second)

    def admits(self, size: int, now: float) -> bool:
        if not self._enabled:
            self.disabled_drops += 1
        elif not self._packets.has(1, now):
            self.packet_rate_drops += 1
        elif not self._bits.has(8 * size, now):
            self.bit_rate_drops += 1
        else:
            self._packets.take(1)
            self._bits.take(8 * size)
            return True
        return False
