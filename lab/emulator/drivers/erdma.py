"""erdma's statistics path: the driver posts a command, the device writes into a DMA buffer, the driver checks it."""

from __future__ import annotations

import errno
import struct
from typing import TYPE_CHECKING, Mapping

from ..core.driver import Driver, Option, Profile
from ..core.faults import CORRUPT_PAYLOAD, COUNTER_SKEW, PACKET_SKEW
from ..core.packets import labelled_source_port
from ..errors import refusal

if TYPE_CHECKING:
    from ..core.device import Device

BAD_MAGIC, POOL_EXHAUSTED, COMMAND_TIMEOUT = "bad-magic", "pool-exhausted", "command-timeout"

_UPSTREAM_NAMES = (
    "tx_reqs_cnt",
    "tx_packets_cnt",
    "tx_bytes_cnt",
    "tx_disable_drop_cnt",
    "tx_bps_limit_drop_cnt",
    "tx_pps_limit_drop_cnt",
    "rx_packets_cnt",
    "rx_bytes_cnt",
    "rx_disable_drop_cnt",
    "rx_bps_limit_drop_cnt",
    "rx_pps_limit_drop_cnt",
)
# The vendor's driver adds a prefix, and leaves the direction out of the transmit drops.
_VENDOR_NAMES = tuple("hw_" + (name.replace("tx_", "") if "drop" in name else name) for name in _UPSTREAM_NAMES)
COUNTER_NAMES = {"upstream": _UPSTREAM_NAMES, "vendor": _VENDOR_NAMES}
_OPTIONS = {
    "counter_names": Option("upstream", "whose names the counters have", tuple(COUNTER_NAMES), live=False),
    "tx_pps": Option(0, "packets sent per second; 0 is no limit"),
    "rx_pps": Option(0, "packets received per second; 0 is no limit"),
    "tx_bps": Option(0, "bits sent per second; 0 is no limit"),
    "rx_bps": Option(0, "bits received per second; 0 is no limit"),
    "port": Option("enabled", "a disabled port drops every packet", ("enabled", "disabled")),
}

_REQUEST = struct.Struct("<Q8xQI4x")  # header, buffer address, buffer length
_RESPONSE = struct.Struct("<HBBI8x11Q")  # magic, version, length, index, values
_MAGIC = 0x5566
_GET_STATS = 1 << 24 | 4 << 16  # the common submodule and its opcode
_COMMAND_MASK = 0x3FF << 16
_BLOCK_BYTES = 256
_POOL_BLOCKS = 16
_QUEUE_DEPTH = 128


def statistics_response(device: Device) -> bytes:
    """What the device writes into the driver's buffer."""
    counts = device.counters.values
    values = [counts["send_requests"]]
    for direction, gate in (("sent", device.transmit_gate), ("rcvd", device.receive_gate)):
        values += [counts[f"{direction}_pkts"], counts[f"{direction}_bytes"]]
        values += [gate.disabled_drops, gate.bit_rate_drops, gate.packet_rate_drops]
    magic = _MAGIC ^ 0xFFFF if BAD_MAGIC in device.faults else _MAGIC
    return _RESPONSE.pack(magic, 0, _RESPONSE.size, 0, *values)


class DmaPool:
    """Memory that driver and device both reach, handed out in aligned blocks."""

    def __init__(self) -> None:
        self.memory = bytearray(_BLOCK_BYTES * _POOL_BLOCKS)
        self.free = list(range(0, len(self.memory), _BLOCK_BYTES))

    def allocate(self) -> int:
        if not self.free:
            raise refusal(errno.ENOMEM, "the DMA pool has no free block")
        address = self.free.pop()
        self.memory[address : address + _BLOCK_BYTES] = bytes(_BLOCK_BYTES)
        return address


class _Firmware:
    """The device's end of the command queue."""

    def __init__(self, device: Device, pool: DmaPool) -> None:
        self._device = device
        self._pool = pool

    def execute(self, request: bytes) -> int | None:
        """Return the completion's syndrome, or None if no completion comes."""
        if COMMAND_TIMEOUT in self._device.faults:
            return None
        header, address, length = _REQUEST.unpack(request)
        if header & _COMMAND_MASK != _GET_STATS or length < _RESPONSE.size:
            return 1
        self._pool.memory[address : address + _RESPONSE.size] = statistics_response(self._device)
        return 0


class Erdma(Driver):
    device_prefix = "erdma"
    options = _OPTIONS
    counter_names: tuple[str, ...] = _UPSTREAM_NAMES

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.pool = DmaPool()
        self._faults = device.faults
        self._firmware = _Firmware(device, self.pool)
        self._hoarded: list[int] = []
        self._commands = 0
        self._queue_works = True

    def configure(self, settings: Mapping[str, object]) -> None:
        super().configure(settings)
        self.counter_names = COUNTER_NAMES[self.settings["counter_names"]]
        enabled = self.settings["port"] == "enabled"
        self.device.transmit_gate.configure(enabled, self.settings["tx_pps"], self.settings["tx_bps"])
        self.device.receive_gate.configure(enabled, self.settings["rx_pps"], self.settings["rx_bps"])

    def datagram_port(self, qpn: int, flow_label: int) -> int:
        return labelled_source_port(flow_label)

    def apply_faults(self) -> None:
        """Healing stands for the reset that a dead queue needs."""
        if POOL_EXHAUSTED in self._faults:
            while self.pool.free:
                self._hoarded.append(self.pool.allocate())
        else:
            self.pool.free += self._hoarded
            self._hoarded = []
        self._queue_works = self._queue_works or COMMAND_TIMEOUT not in self._faults

    def hardware_counters(self) -> dict[str, int]:
        """The eleven counters, or the OSError that the driver would return."""
        address = self.pool.allocate()
        try:
            self._command(_GET_STATS, address)
            magic, _, _, _, *values = _RESPONSE.unpack_from(self.pool.memory, address)
        finally:
            self.pool.free.append(address)
        if magic != _MAGIC:
            raise refusal(errno.EINVAL, "the response has the wrong magic")
        return dict(zip(self.counter_names, values))

    def _command(self, command: int, address: int) -> None:
        if not self._queue_works:
            raise refusal(errno.ENODEV, "the command queue stopped after a timeout")
        self._commands += 1
        cookie = self._commands % _QUEUE_DEPTH
        header = cookie << 32 | command | self._commands & 0xFFFF
        syndrome = self._firmware.execute(_REQUEST.pack(header, address, _BLOCK_BYTES))
        if syndrome is None:
            self._queue_works = False
            raise refusal(errno.ETIME, "the device did not complete a command")
        if syndrome:
            raise refusal(errno.EIO, "the device failed a command")


_FAULTS = (COUNTER_SKEW, PACKET_SKEW, CORRUPT_PAYLOAD, BAD_MAGIC, POOL_EXHAUSTED, COMMAND_TIMEOUT)
PROFILE = Profile("erdma", Erdma, _FAULTS, uc_refusal=errno.EOPNOTSUPP, multicast=False)
#: The card alone, for a guest's real driver. The pool is then that driver's, and out of the card's reach.
PCI_PROFILE = PROFILE._replace(name="erdma-pci", faults=tuple(each for each in _FAULTS if each != POOL_EXHAUSTED))
