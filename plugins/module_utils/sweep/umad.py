"""A local InfiniBand port, opened through libibumad for many Gets at once."""

from __future__ import annotations

import ctypes
import errno
import os
import struct

from ..pma import mad
from ..pma.by_umad import UmadPortInfo, load_libibumad, milliseconds

#: The kernel's header starts with the agent's number and then the status, in this machine's byte order.
_STATUS = struct.Struct("=4xI")
_ADDRESS_OFFSET = 20
_ADDRESS = struct.Struct(">IIHB")


class _AdapterInfo(ctypes.Structure):
    """`umad_ca_t` as far as the model, with room for the rest."""

    _fields_ = (("_head", ctypes.c_char * 48), ("ca_type", ctypes.c_char * 40), ("_rest", ctypes.c_void_p * 64))


class UmadPort:
    """It never opens `issm`, which would mark the port as a subnet manager."""

    def __init__(self, device: str | None, port: int | None) -> None:
        """With no device or port, libibumad chooses the first that is active."""
        self._library = load_libibumad()
        self.device, self.port = self._resolve(device, port)
        self._handle: int = self._library.umad_open_port(self.device.encode(), self.port)
        if self._handle < 0:
            raise OSError(
                f"cannot open the umad device of {self} ({os.strerror(-self._handle)}): "
                "a sweep needs the ib_umad module and, as a rule, root"
            )
        # Opening the port settles which header format is in use.
        self._header_bytes: int = self._library.umad_size()
        self._outgoing = ctypes.create_string_buffer(self._header_bytes + mad.MAD_BYTES)
        self._incoming = ctypes.create_string_buffer(self._header_bytes + mad.MAD_BYTES)
        self._outgoing_mad = memoryview(self._outgoing).cast("B")[self._header_bytes :]
        self._length = ctypes.c_int()
        self._length_pointer = ctypes.pointer(self._length)

    def __str__(self) -> str:
        return f"{self.device}/{self.port}"

    def close(self) -> None:
        self._library.umad_close_port(self._handle)

    def model(self) -> str:
        adapter = _AdapterInfo()
        if self._library.umad_get_ca(self.device.encode(), ctypes.byref(adapter)) < 0:
            return ""
        self._library.umad_release_ca(ctypes.byref(adapter))
        return str(adapter.ca_type.decode(errors="replace"))

    def register(self, management_class: int) -> int:
        """An agent that hears only the answers to its own requests."""
        agent: int = self._library.umad_register(self._handle, management_class, mad.CLASS_VERSION, 0, None)
        if agent < 0:
            raise OSError(f"{self} refuses a management agent of class {management_class:#x} ({os.strerror(-agent)})")
        return agent

    def send(self, agent: int, address: tuple[int, int, int, int], request: bytes, timeout_ms: int) -> None:
        """`address` is the queue pair, its Q_Key, the LID and the service level. The kernel does not retry."""
        _ADDRESS.pack_into(self._outgoing, _ADDRESS_OFFSET, *address)
        self._outgoing_mad[:] = request
        if self._library.umad_send(self._handle, agent, self._outgoing, mad.MAD_BYTES, timeout_ms, 0) < 0:
            raise OSError(f"the kernel refused to send a request from {self}")

    def receive(self, seconds: float) -> tuple[bool, bytes] | None:
        """A MAD, and whether it is a request that the kernel gave up on. None if nothing came in time."""
        self._length.value = mad.MAD_BYTES
        code = self._library.umad_recv(self._handle, self._incoming, self._length_pointer, milliseconds(seconds))
        if code == -errno.ETIMEDOUT:
            return None
        if code < 0:
            raise OSError(f"cannot read from the umad device of {self}: {os.strerror(-code)}")
        packet = self._incoming.raw
        return bool(_STATUS.unpack_from(packet)[0]), packet[self._header_bytes :]

    def _resolve(self, device: str | None, port: int | None) -> tuple[str, int]:
        info = UmadPortInfo()
        if self._library.umad_get_port(device.encode() if device else None, port or 0, info) < 0:
            wanted = f" {device or 'any'}/{port or 'any'}" if device or port else ""
            raise OSError(f"this host has no InfiniBand port{wanted}; `ibstat` lists those that it has")
        self._library.umad_release_port(info)
        name = info.ca_name.decode(errors="replace")
        if info.link_layer == b"Ethernet":
            raise OSError(f"{name}/{info.portnum} is an Ethernet port, and only InfiniBand has a subnet to sweep")
        return name, info.portnum
