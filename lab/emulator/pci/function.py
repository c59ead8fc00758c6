"""A PCI function: its configuration space, its registers in BAR 0, and its MSI-X table in BAR 2."""

from __future__ import annotations

import struct
from typing import NamedTuple, Protocol

_CONFIG_BYTES = 256
_COMMAND, _REGISTERS_BAR, _TABLE_BAR, _MSIX, _VENDOR_CAPABILITY = 0x04, 0x10, 0x18, 0x40, 0x50
_HEADER = struct.Struct("<HH2xHI32xHH4xB")  # vendor, device, status, class, subsystem, first capability
_HAS_CAPABILITIES = 0x10
_OTHER_NETWORK_CONTROLLER = 0x02800000
_MEMORY_MASTER_AND_INTX = 0x0406
_MSIX_ID, _VENDOR_ID = 0x11, 0x09
_MSIX_ENABLED, _MSIX_MASKED = 0x80, 0x40
_VECTOR = struct.Struct("<QII")  # address, data, whether it is masked
_TABLE_BAR_BYTES, _PENDING_BITS = 0x1000, 0x800
#: In the vendor's capability, after its ID, its link and its length.
_SETTINGS = _VENDOR_CAPABILITY + 3


class Identity(NamedTuple):
    vendor: int
    device: int
    subsystem_vendor: int
    subsystem_device: int
    register_bytes: int
    vectors: int
    #: How much of the configuration space the card's own settings take.
    settings_bytes: int


class Card(Protocol):
    identity: Identity
    #: The vectors that it has raised. The function takes them out as it delivers them.
    interrupts: set[int]

    def reset(self) -> None: ...

    def read_register(self, offset: int, length: int) -> bytes: ...

    def write_register(self, offset: int, data: bytes) -> None: ...

    def configure(self, settings: bytes) -> None: ...


class Function:
    def __init__(self, card: Card) -> None:
        self._card = card
        identity = card.identity
        self._settings = slice(_SETTINGS, _SETTINGS + identity.settings_bytes)
        self._config, self._writable = bytearray(_CONFIG_BYTES), bytearray(_CONFIG_BYTES)
        kind = (_HAS_CAPABILITIES, _OTHER_NETWORK_CONTROLLER)
        _HEADER.pack_into(self._config, 0, *identity[:2], *kind, *identity[2:4], _MSIX)
        msix = (_MSIX_ID, _VENDOR_CAPABILITY, identity.vectors - 1, 2, _PENDING_BITS | 2)
        struct.pack_into("<BBHII", self._config, _MSIX, *msix)
        self._config[_VENDOR_CAPABILITY:_SETTINGS] = [_VENDOR_ID, 0, self._settings.stop - _VENDOR_CAPABILITY]
        struct.pack_into("<H", self._writable, _COMMAND, _MEMORY_MASTER_AND_INTX)
        # The bits of a BAR that cannot be set tell its size.
        struct.pack_into("<i", self._writable, _REGISTERS_BAR, -identity.register_bytes)
        struct.pack_into("<i", self._writable, _TABLE_BAR, -_TABLE_BAR_BYTES)
        self._writable[_MSIX + 3] = _MSIX_ENABLED | _MSIX_MASKED
        self._writable[self._settings] = b"\xff" * identity.settings_bytes
        self.reset()

    def reset(self) -> None:
        """The card's settings stay, as those in a real card's flash would."""
        self.write_config(0, bytes(_VENDOR_CAPABILITY))
        self._table = bytearray((_VECTOR.pack(0, 0, 1) * self._card.identity.vectors).ljust(_TABLE_BAR_BYTES, b"\0"))
        self._card.reset()

    def read_config(self, offset: int, length: int) -> bytes:
        return bytes(self._config[offset : offset + length])

    def write_config(self, offset: int, data: bytes) -> None:
        before = self._config[self._settings]
        for place, value in zip(range(offset, _CONFIG_BYTES), data):
            self._config[place] ^= (self._config[place] ^ value) & self._writable[place]
        if self._config[self._settings] != before:
            self._card.configure(bytes(self._config[self._settings]))

    def _offset(self, bar: int, size: int, address: int, length: int) -> int | None:
        offset = address - int.from_bytes(self._config[bar : bar + 4], "little")
        return offset if 0 <= offset <= size - length else None

    def read_memory(self, address: int, length: int) -> bytes:
        offset = self._offset(_REGISTERS_BAR, self._card.identity.register_bytes, address, length)
        if offset is not None:
            return self._card.read_register(offset, length)
        offset = self._offset(_TABLE_BAR, _TABLE_BAR_BYTES, address, length)
        struct.pack_into("<Q", self._table, _PENDING_BITS, sum(1 << vector for vector in self._card.interrupts))
        return b"\xff" * length if offset is None else bytes(self._table[offset : offset + length])

    def write_memory(self, address: int, data: bytes) -> None:
        offset = self._offset(_REGISTERS_BAR, self._card.identity.register_bytes, address, len(data))
        if offset is not None:
            self._card.write_register(offset, data)
            return
        offset = self._offset(_TABLE_BAR, _TABLE_BAR_BYTES, address, len(data))
        if offset is not None:
            self._table[offset : offset + len(data)] = data

    def take_interrupts(self) -> list[tuple[int, int]]:
        """The address and data of each raised vector. One that is masked waits."""
        messages = []
        if self._config[_MSIX + 3] == _MSIX_ENABLED:
            for vector in sorted(self._card.interrupts):
                address, data, control = _VECTOR.unpack_from(self._table, vector * _VECTOR.size)
                if not control & 1:
                    self._card.interrupts.remove(vector)
                    messages.append((address, data))
        return messages
