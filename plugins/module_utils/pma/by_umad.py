"""PMA Gets through the kernel's MAD layer and libibumad, as perfquery does: for InfiniBand ports and switches."""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import time
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint8, c_uint16, c_uint32, c_void_p

from ..verbs.interface import Address
from . import mad
from .route import RouteUnavailableError, WireRoute

_HOP_LIMIT = 64
#: The kernel reports a request's timeout itself; this is how much longer we wait for that report.
_GRACE = 0.5


class _MadAddress(ctypes.BigEndianStructure):
    """`ib_mad_addr_t` as far as the flow label. What follows is absent from the oldest header format."""

    _fields_ = (
        ("qpn", c_uint32),
        ("qkey", c_uint32),
        ("lid", c_uint16),
        ("sl", c_uint8),
        ("path_bits", c_uint8),
        ("grh_present", c_uint8),
        ("gid_index", c_uint8),
        ("hop_limit", c_uint8),
        ("traffic_class", c_uint8),
        ("gid", c_uint8 * 16),
        ("flow_label", c_uint32),
    )


class UmadPortInfo(ctypes.Structure):
    """`umad_port_t`."""

    _fields_ = (
        ("ca_name", ctypes.c_char * 20),
        ("portnum", c_int),
        ("base_lid", c_uint32),
        ("_states", c_uint32 * 7),
        ("_gid", ctypes.c_uint64 * 2),
        ("_pkeys_size", c_uint32),
        ("_pkeys", c_void_p),
        ("link_layer", ctypes.c_char * 20),
        ("_room_to_grow", c_void_p * 16),
    )


def load_libibumad() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libibumad.so.3")
    except OSError:
        raise RouteUnavailableError("the umad route needs libibumad: install libibumad3 or libibumad") from None
    for name, returns, *arguments in (
        ("umad_open_port", c_int, c_char_p, c_int),
        ("umad_close_port", c_int, c_int),
        ("umad_get_port", c_int, c_char_p, c_int, POINTER(UmadPortInfo)),
        ("umad_release_port", c_int, POINTER(UmadPortInfo)),
        ("umad_register", c_int, c_int, c_int, c_int, c_uint8, c_void_p),
        ("umad_size", c_size_t),
        ("umad_get_mad_addr", POINTER(_MadAddress), c_void_p),
        ("umad_set_pkey", c_int, c_void_p, c_int),
        ("umad_status", c_int, c_void_p),
        ("umad_send", c_int, c_int, c_int, c_void_p, c_int, c_int, c_int),
        ("umad_recv", c_int, c_int, c_void_p, POINTER(c_int), c_int),
    ):
        function = getattr(library, str(name))
        function.restype, function.argtypes = returns, arguments
    return library


class UmadRoute(WireRoute):
    name = "umad"

    def __init__(self, device: str, port: int, pkey_index: int = 0) -> None:
        self._library = load_libibumad()
        self._device, self._port, self._pkey_index = device.encode(), port, pkey_index
        self._by_gid = False
        self._handle = self._library.umad_open_port(self._device, port)
        if self._handle < 0:
            raise RouteUnavailableError(
                f"cannot open the umad device of {device}/{port} ({os.strerror(-self._handle)}): "
                "it needs the ib_umad module and, as a rule, root"
            )
        self._agent = self._library.umad_register(self._handle, mad.PERFORMANCE_CLASS, mad.CLASS_VERSION, 0, None)
        if self._agent < 0:
            self.close()
            raise RouteUnavailableError(f"{device}/{port} refuses a management agent ({os.strerror(-self._agent)})")
        # Opening the port settles which header format is in use.
        self._header_bytes: int = self._library.umad_size()

    def close(self) -> None:
        self._library.umad_close_port(self._handle)

    def timeout_advice(self) -> str:
        return "; the kernel drops most of rxe's answers on this route, so try the ud route" if self._by_gid else ""

    def send(self, request: bytes, target: Address | None, timeout: float) -> None:
        target = target or Address(None, lid=self._own_lid())
        packet = ctypes.create_string_buffer(bytes(self._header_bytes) + request)
        address = self._library.umad_get_mad_addr(packet).contents
        address.qpn, address.qkey, address.lid = mad.GSI_QPN, mad.GSI_QKEY, target.lid
        self._library.umad_set_pkey(packet, self._pkey_index)
        self._by_gid = not target.lid
        address.sl = target.service_level
        if target.gid and (self._by_gid or target.is_global):
            address.grh_present, address.hop_limit = 1, _HOP_LIMIT
            address.gid_index, address.traffic_class = target.source_gid_index, target.traffic_class
            address.gid[:] = socket.inet_pton(socket.AF_INET6, target.gid)
        if self._library.umad_send(self._handle, self._agent, packet, mad.MAD_BYTES, milliseconds(timeout), 0) < 0:
            raise OSError(errno.EIO, "the kernel refused the request: InfiniBand needs a LID, and RoCE a GID")

    def receive(self, request: bytes, timeout: float) -> bytes | None:
        deadline = time.monotonic() + timeout + _GRACE
        packet = ctypes.create_string_buffer(self._header_bytes + mad.MAD_BYTES)
        while time.monotonic() < deadline:
            length = c_int(mad.MAD_BYTES)
            wait = milliseconds(deadline - time.monotonic())
            code = self._library.umad_recv(self._handle, packet, ctypes.byref(length), wait)
            if code == -errno.ETIMEDOUT:
                break
            if code < 0:
                raise OSError(-code, f"cannot read from the umad device: {os.strerror(-code)}")
            received = packet.raw[self._header_bytes :][: length.value]
            if self._library.umad_status(packet):
                if mad.same_transaction(request, received):
                    break  # the kernel hands back a request that it gave up on
            elif mad.answers(request, received):
                return received
        return None

    def _own_lid(self) -> int:
        port = UmadPortInfo()
        if self._library.umad_get_port(self._device, self._port, port) == 0:
            self._library.umad_release_port(port)
        if not port.base_lid:
            raise RouteUnavailableError("this port has no LID, so the umad route needs a peer to ask")
        return int(port.base_lid)


def milliseconds(seconds: float) -> int:
    # To libibumad 0 means "expect no answer", and a negative time "for ever".
    return max(1, int(seconds * 1000))
