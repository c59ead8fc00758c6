"""The card as the bus sees it: registers, doorbells, the command queue, and the limiters' settings."""

from __future__ import annotations

import struct
import sys

from ...core.device import Device
from ...drivers.erdma import COMMAND_TIMEOUT, PCI_PROFILE
from ...errors import describe
from ..cable import Cable
from ..function import Identity
from ..ram import BadAddress, Pages, Ram
from .fields import bits
from .firmware import COMPLETION_DOORBELLS, RECEIVE_DOORBELLS, SEND_DOORBELLS, VECTORS, Firmware, follow_mtu
from .rings import COMMAND_QUEUE, CompletionQueue, EventQueue, RequestRing

# Whether the port is disabled, and then the limiters. They are ours: a real card's are set by the cloud.
_SETTINGS = struct.Struct("<?4x4Q")
_LIMITERS = ("tx_pps", "rx_pps", "tx_bps", "rx_bps")

_IDENTIFICATION = struct.Struct("<I8xI8xQ")  # version, protocol, MAC address
_COMMAND_RINGS = struct.Struct("<32xQQIIQ")  # commands, completions, their depth, the events' depth, events
_VERSION, _ROCE_V2 = 1, 1
_CONTROL, _STATUS = 0x10, 0x14
_RESET, _START = 1, 2
_EVENT_DOORBELLS, _COMMAND_DOORBELL, _COMMAND_COMPLETION_DOORBELL = 0x100, 0x200, 0x300
_FAILED = 1


class Adapter:
    # No real card has this subsystem, so it tells that the card is emulated.
    identity = Identity(0x1DED, 0x107F, 0x1234, 0x7263, 1 << 19, VECTORS, _SETTINGS.size)

    def __init__(self, ram: Ram, cable: Cable, mtu: int) -> None:
        """`mtu` is that of the guest's interface when it boots. The driver tells only of changes."""
        self._ram, self._cable, self._boot_mtu = ram, cable, mtu
        self.interrupts: set[int] = set()
        self.core = Device(PCI_PROFILE, cable)
        self.reset()

    def reset(self) -> None:
        self._forget_driver()
        follow_mtu(self.core, self._boot_mtu)

    def _forget_driver(self) -> None:
        """The counters start again from zero. Faults, limiters and the MTU stay."""
        old, self.core = self.core, Device(PCI_PROFILE, self._cable)
        self.core.now, self.core.active_mtu = old.now, old.active_mtu
        self.core.faults.update(old.faults)
        self.core.driver.configure(old.driver.settings)
        self.interrupts.clear()
        self._firmware = Firmware(self._ram, self._cable, self.core, self.interrupts)
        self._commands: tuple[RequestRing, CompletionQueue] | None = None
        self._registers = bytearray(_EVENT_DOORBELLS)
        _IDENTIFICATION.pack_into(self._registers, 0, _VERSION, _ROCE_V2, int.from_bytes(self._cable.mac, "big"))

    def configure(self, settings: bytes) -> None:
        is_disabled, *limits = _SETTINGS.unpack(settings)
        self.core.driver.configure({"port": "disabled" if is_disabled else "enabled", **dict(zip(_LIMITERS, limits))})

    def read_register(self, offset: int, length: int) -> bytes:
        return bytes(self._registers[offset : offset + length]).ljust(length, b"\0")

    def write_register(self, offset: int, data: bytes) -> None:
        value = int.from_bytes(data, "little")
        try:
            if offset >= SEND_DOORBELLS:
                self._ring_queue(offset, value)
            elif offset >= _EVENT_DOORBELLS:
                self._ring_own(offset, value)
            elif offset == _CONTROL:
                self._control(value)
            elif _IDENTIFICATION.size <= offset <= len(self._registers) - len(data):
                self._registers[offset : offset + len(data)] = data
        except (OSError, BadAddress) as error:
            _complain(f"a write to register {offset:#x} was ignored", error)

    def _control(self, value: int) -> None:
        if value & _RESET:
            self._forget_driver()
            self._registers[_STATUS] = _RESET
        elif value & _START:
            commands, completions, depth, event_depth, events = _COMMAND_RINGS.unpack_from(self._registers)
            ram = self._ram
            queue = self._firmware.event_queues[0] = EventQueue(
                Pages.contiguous(ram, events), event_depth, self.interrupts, vector=0
            )
            self._commands = (
                RequestRing(Pages.contiguous(ram, commands), depth),
                CompletionQueue(Pages.contiguous(ram, completions), depth, 0, queue),
            )
            self._registers[_STATUS] = _START

    def _ring_queue(self, offset: int, doorbell: int) -> None:
        """The value names the queue, and the address only its kind. One for no queue is ignored."""
        if offset >= COMPLETION_DOORBELLS:
            completions = self._firmware.completion_queues.get(bits(doorbell, 55, 32))
            if completions:
                completions.arm(doorbell)
            return
        queue_pair = self._firmware.queue_pairs.get(bits(doorbell, 51, 32))
        if queue_pair and offset >= RECEIVE_DOORBELLS:
            queue_pair.ring_receives(doorbell)
        elif queue_pair:
            queue_pair.ring_sends(doorbell)

    def _ring_own(self, offset: int, doorbell: int) -> None:
        if self._commands is None:
            return
        commands, completions = self._commands
        if offset == _COMMAND_DOORBELL:
            commands.ring(doorbell)
            while commands.waiting:
                self._execute(*commands.take_request(), completions)
        elif offset == _COMMAND_COMPLETION_DOORBELL:
            completions.arm(doorbell)
        elif events := self._firmware.event_queues.get((offset - _EVENT_DOORBELLS) // 8):
            events.arm(doorbell)

    def _execute(self, index: int, command: bytes, completions: CompletionQueue) -> None:
        if COMMAND_TIMEOUT in self.core.faults:
            return
        syndrome = result = 0
        try:
            result = self._firmware.execute(command)
        except (OSError, BadAddress) as error:
            syndrome = _FAILED
            _complain(f"the command {command[:8][::-1].hex()} failed", error)
        words = struct.unpack("<4I", result.to_bytes(16, "little"))
        completions.add(COMMAND_QUEUE, 0, syndrome, struct.pack(">5I", index, *words))


def _complain(what: str, error: OSError | BadAddress) -> None:
    """The driver learns only that something failed. Whoever is changing it wants to know why."""
    reason = describe(error) if isinstance(error, OSError) else str(error)
    print(f"{PCI_PROFILE.name}: {what}: {reason}", file=sys.stderr, flush=True)
