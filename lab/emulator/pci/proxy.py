"""The far end of QEMU's `x-pci-proxy-dev`.

That device cannot deliver MSI-X. An interrupt is only a write to memory, though, so it goes to QEMU's qtest interface.
"""

from __future__ import annotations

import array
import contextlib
import mmap
import os
import socket
import struct

from .function import Function
from .ram import Bank, Ram

_MAP_MEMORY, _ANSWER, _WRITE_CONFIG, _READ_CONFIG, _WRITE_BAR, _READ_BAR, _SET_INTX, _RESET = range(8)
_HEADER = struct.Struct("<i4xQ")  # command, length
_CONFIG_ACCESS = struct.Struct("<I4sI")  # offset, value, length
_BAR_ACCESS = struct.Struct("<Q8sI")  # address, value, length
_MOST_BANKS = 8
_MEMORY_MAP = struct.Struct(f"<{3 * _MOST_BANKS}Q")  # addresses, then sizes, then offsets into the files
#: QEMU sends each message whole, so this passes only if it is stuck.
_MESSAGE_SECONDS = 300
_REPLY_BYTES = 1 << 16


class Proxy:
    def __init__(self, connection: socket.socket, qtest: socket.socket, function: Function, ram: Ram) -> None:
        self.connection, self.qtest = connection, qtest
        self._function, self._ram = function, ram
        self._unsent = b""
        connection.settimeout(_MESSAGE_SECONDS)
        # QEMU may be waiting for the card, so the card must never wait for QEMU.
        qtest.setblocking(False)

    def serve_one(self) -> None:
        """Raises EOFError once QEMU has gone."""
        files = array.array("i")
        try:
            command, length = _HEADER.unpack(self._receive(_HEADER.size, files))
            body = self._receive(length, files)
            if command == _MAP_MEMORY:
                self._map_memory(body, files)
            elif command != _SET_INTX:
                self._access(command, body)
        finally:
            for descriptor in files:
                os.close(descriptor)

    def _receive(self, length: int, files: array.array[int]) -> bytes:
        data = b""
        while len(data) < length:
            room = socket.CMSG_SPACE(_MOST_BANKS * files.itemsize)
            part, ancillary, _, _ = self.connection.recvmsg(length - len(data), room)
            if not part:
                raise EOFError
            for _, _, descriptors in ancillary:
                files.frombytes(descriptors)
            data += part
        return data

    def _map_memory(self, body: bytes, files: array.array[int]) -> None:
        fields = _MEMORY_MAP.unpack_from(body)
        banks = zip(files, fields, fields[_MOST_BANKS:], fields[2 * _MOST_BANKS :])
        self._ram.banks = [Bank(start, mmap.mmap(file, size, offset=offset)) for file, start, size, offset in banks]

    def _access(self, command: int, body: bytes) -> None:
        function = self._function
        if command == _WRITE_BAR:
            address, value, length = _BAR_ACCESS.unpack_from(body)
            # As on a real bus, the processor does not wait for a write to take effect.
            self._answer(b"")
            function.write_memory(address, value[:length])
        elif command == _READ_BAR:
            address, _, length = _BAR_ACCESS.unpack_from(body)
            self._answer(function.read_memory(address, length))
        elif command == _READ_CONFIG:
            offset, _, length = _CONFIG_ACCESS.unpack_from(body)
            self._answer(function.read_config(offset, length))
        else:
            if command == _WRITE_CONFIG:
                offset, value, length = _CONFIG_ACCESS.unpack_from(body)
                function.write_config(offset, value[:length])
            elif command == _RESET:
                function.reset()
            self._answer(b"")

    def _answer(self, value: bytes) -> None:
        self.connection.sendall(_HEADER.pack(_ANSWER, 8) + value.ljust(8, b"\0"))

    def send_interrupts(self) -> bool:
        """Return whether some are left that QEMU had no room for."""
        while True:
            if not self._unsent:
                self._unsent = b"".join(b"writel %#x %#x\n" % each for each in self._function.take_interrupts())
            if not self._unsent:
                return False
            try:
                self._unsent = self._unsent[self.qtest.send(self._unsent) :]
            except BlockingIOError:
                return True

    def discard_replies(self) -> None:
        with contextlib.suppress(BlockingIOError):
            if not self.qtest.recv(_REPLY_BYTES):
                raise EOFError
