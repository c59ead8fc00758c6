"""The verbs interface on an emulated device's socket. `lab/emulator/protocol.py` describes what is said there."""

from __future__ import annotations

import array
import contextlib
import ctypes
import errno
import fcntl
import json
import mmap
import os
import select
import socket
import struct
import time
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, Callable, Iterable, Iterator, Sequence

from .interface import (
    COMPLETION_STATUSES,
    Completion,
    Connection,
    Destination,
    Device,
    DeviceInfo,
    Memory,
    PortInfo,
    QueuePair,
    ReceiveRequest,
    SendRequest,
    VerbsError,
)

_VERSION = 2
_CALL, _REPLY, _SENDS, _RECEIVES, _COMPLETIONS = range(5)
_FRAME = struct.Struct("<IB")
_QPN = struct.Struct("<I")
# A send request's record is these two.
_SEND, _DESTINATION = struct.Struct("<QBIQQQIIQQ"), struct.Struct("<16sHBIII")
_RECEIVE = struct.Struct("<QIQQ")
_COMPLETION = struct.Struct("<IQ?BQ?II")
_RECORDS_PER_FRAME = 4096
_OPERATIONS = {"write": 0, "write_imm": 1, "send": 2, "send_imm": 3, "read": 4, "cmp_swap": 5, "fetch_add": 6}
_NO_DESTINATION = bytes(_DESTINATION.size)
_ATOMICS = ("cmp_swap", "fetch_add")
_ANSWER_SECONDS = 30.0
# Portable builds of Python, such as conda's, lack these and `os.memfd_create`, whatever the kernel has.
_MFD_CLOEXEC, _MFD_ALLOW_SEALING, _F_ADD_SEALS, _F_SEAL_SHRINK = 1, 2, 1033, 2
# It runs no Python, so it costs a third of what calling the class does.
_make_completion: Callable[[tuple[object, ...]], Completion] = partial(tuple.__new__, Completion)


def _sealable_file() -> int:
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"rdmacheck", _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _pack_destination(destination: Destination) -> bytes:
    address, qpn, qkey = destination
    address.check_ranges()
    gid = socket.inet_pton(socket.AF_INET6, address.gid or "")
    return _DESTINATION.pack(gid, address.source_gid_index, address.traffic_class, qpn, qkey, address.flow_label)


def _pack_sends(requests: Sequence[SendRequest]) -> list[bytes]:
    return [
        _SEND.pack(work_id, _OPERATIONS[op], memory.lkey, offset, length, address, rkey, immediate, compare_add, swap)
        + (_NO_DESTINATION if destination is None else _pack_destination(destination))
        for work_id, op, memory, offset, length, address, rkey, immediate, compare_add, swap, destination in requests
    ]


def _pack_receive(request: ReceiveRequest) -> bytes:
    return _RECEIVE.pack(request.id, request.memory.lkey, request.offset, request.length)


class _Channel:
    """The socket. Once it has failed, every use of it raises the same error."""

    def __init__(self, path: str) -> None:
        self.queue_pairs: dict[int, _EmulatedQueuePair] = {}
        self._input = bytearray()
        self._replies: list[dict[str, Any]] = []
        self._failure: tuple[int, str] | None = None
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(_ANSWER_SECONDS)
        self._poller = select.poll()
        self._poller.register(self._socket, select.POLLIN)
        try:
            self._socket.connect(path)
        except OSError as error:
            raise self.fail(errno.ENODEV, f"the emulator does not answer at {path} ({error})") from error

    def fail(self, code: int, message: str) -> VerbsError:
        self._failure = self._failure or (code, message)
        self._socket.close()
        return VerbsError(*self._failure)

    @property
    def is_open(self) -> bool:
        return self._failure is None

    def _lost(self, error: OSError | None = None) -> VerbsError:
        if isinstance(error, socket.timeout):
            return self.fail(errno.ETIMEDOUT, f"the emulator did not answer within {_ANSWER_SECONDS:g} s")
        return self.fail(errno.ENODEV, "the emulated device has gone")

    def send(self, kind: int, body: bytes, descriptor: int | None = None) -> None:
        data = _FRAME.pack(len(body), kind) + body
        try:
            if descriptor is not None:
                rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [descriptor]))
                data = data[self._socket.sendmsg([data], [rights], socket.MSG_NOSIGNAL) :]
            if data:
                self._socket.sendall(data, socket.MSG_NOSIGNAL)
        except OSError as error:
            raise self._lost(error) from error

    def request(self, kind: int, body: bytes, descriptor: int | None = None) -> Any:
        self.send(kind, body, descriptor)
        deadline = time.monotonic() + _ANSWER_SECONDS
        while not self._replies:
            if not self.read(deadline - time.monotonic()):
                raise self._lost(socket.timeout())
        reply = self._replies.pop()
        if "result" not in reply:
            raise VerbsError(reply["errno"], reply["message"])
        return reply["result"]

    def call(self, method: str, descriptor: int | None = None, **arguments: object) -> Any:
        return self.request(_CALL, json.dumps({"method": method, **arguments}).encode(), descriptor)

    def read(self, timeout: float) -> bool:
        """Take in what the daemon has sent. Return False if nothing came in time."""
        if not self.is_open:
            raise self._lost()
        if not self._poller.poll(max(timeout, 0) * 1000):
            return False
        try:
            data = self._socket.recv(1 << 16)
        except OSError as error:
            raise self._lost(error) from error
        if not data:
            raise self._lost()
        self._input += data
        for kind, body in self._frames():
            if kind == _REPLY:
                self._replies.append(json.loads(body))
            else:
                self._distribute(body)
        return True

    def _frames(self) -> Iterator[tuple[int, bytearray]]:
        while len(self._input) >= _FRAME.size:
            length, kind = _FRAME.unpack_from(self._input)
            if len(self._input) < _FRAME.size + length:
                return
            body = self._input[_FRAME.size : _FRAME.size + length]
            del self._input[: _FRAME.size + length]
            yield kind, body

    def _distribute(self, records: bytearray) -> None:
        for qpn, its_records in groupby(_COMPLETION.iter_unpack(records), itemgetter(0)):
            if qpn in self.queue_pairs:
                self.queue_pairs[qpn].complete(its_records)


class _EmulatedQueuePair(QueuePair):
    def __init__(self, channel: _Channel, number: int, depth: int, has_atomics: bool) -> None:
        self.number = number
        self._channel = channel
        self._free_sends = depth
        self._has_atomics = has_atomics
        self._ready = False
        self._completions: list[Completion] = []

    def complete(self, records: Iterable[tuple[Any, ...]]) -> None:
        for _qpn, work_id, is_receive, status, length, flagged, immediate, source in records:
            fields = (work_id, is_receive, COMPLETION_STATUSES[status], length, immediate if flagged else None, source)
            self._completions.append(_make_completion(fields))
            self._free_sends += not is_receive

    def connect(self, connection: Connection) -> None:
        connection.address.check_ranges()
        fields = connection._asdict()
        address = fields.pop("address")._asdict()
        # The emulator sends untagged Ethernet, which has no place for these.
        del address["lid"], address["service_level"], address["is_global"]
        self._channel.call("connect", None, qpn=self.number, **address, **fields)
        self._ready = True

    def activate(self) -> None:
        self._channel.call("activate", qpn=self.number)
        self._ready = True

    def _bodies(self, records: list[bytes]) -> Iterator[bytes]:
        for start in range(0, len(records), _RECORDS_PER_FRAME):
            yield _QPN.pack(self.number) + b"".join(records[start : start + _RECORDS_PER_FRAME])

    def post_send(self, requests: Sequence[SendRequest]) -> None:
        # The daemon does not answer a post, so what it would refuse is refused here.
        if not self._ready:
            raise VerbsError(errno.EINVAL, "the queue pair is not ready to send")
        if not self._has_atomics and any(request.op in _ATOMICS for request in requests):
            raise VerbsError(errno.EINVAL, "the device has no atomics")
        while len(requests) > self._free_sends:
            if not self._channel.read(0):
                raise VerbsError(errno.ENOMEM, "the send queue is full")
        try:
            records = _pack_sends(requests)
        except (KeyError, OSError, struct.error) as error:
            raise VerbsError(errno.EINVAL, f"malformed send request: {error}") from error
        self._free_sends -= len(records)
        for body in self._bodies(records):
            self._channel.send(_SENDS, body)

    def post_receive(self, requests: Sequence[ReceiveRequest]) -> None:
        try:
            records = [_pack_receive(request) for request in requests]
        except struct.error as error:
            raise VerbsError(errno.EINVAL, f"malformed receive request: {error}") from error
        for body in self._bodies(records):
            self._channel.request(_RECEIVES, body)

    def poll(self, timeout: float) -> list[Completion]:
        deadline = time.monotonic() + timeout
        while not self._completions and self._channel.read(deadline - time.monotonic()):
            pass
        completions, self._completions = self._completions, []
        return completions

    def attach(self, group_gid: str, lid: int = 0) -> None:
        self._channel.call("attach", qpn=self.number, gid=group_gid)

    def detach(self, group_gid: str, lid: int = 0) -> None:
        self._channel.call("detach", qpn=self.number, gid=group_gid)

    def close(self) -> None:
        self._ready = False
        if self._channel.queue_pairs.pop(self.number, None) is None:
            return
        try:
            self._channel.call("destroy", qpn=self.number)
        except VerbsError:
            # A device that has gone has taken its queue pairs with it.
            if self._channel.is_open:
                raise


class EmulatedDevice(Device):
    def __init__(self, socket_path: str, port: int = 1) -> None:
        self._channel = _Channel(socket_path)
        self._buffers: list[mmap.mmap] = []
        try:
            self._info = DeviceInfo(**self._channel.call("open", version=_VERSION, port=port))
        except VerbsError:
            self.close()
            raise

    def query_device(self) -> DeviceInfo:
        return self._info

    def query_port(self) -> PortInfo:
        """The daemon first counts every packet that has reached the node, and publishes its counters."""
        return PortInfo(**self._channel.call("query_port"))

    def register(self, size: int) -> Memory:
        descriptor = _sealable_file()
        try:
            buffer = self._map(descriptor, size)
            key, address = self._channel.call("register", descriptor)
        finally:
            os.close(descriptor)
        self._buffers.append(buffer)
        return Memory(buffer, address, key, key)

    @staticmethod
    def _map(descriptor: int, size: int) -> mmap.mmap:
        try:
            os.ftruncate(descriptor, max(size, 1))
            fcntl.fcntl(descriptor, _F_ADD_SEALS, _F_SEAL_SHRINK)
            return mmap.mmap(descriptor, max(size, 1))
        except (OSError, OverflowError) as error:
            raise VerbsError(errno.ENOMEM, f"cannot register {size} bytes: {error}") from error

    def create_queue_pair(self, transport: str, depth: int, qkey: int = 0, pkey_index: int = 0) -> QueuePair:
        number = self._channel.call("create", transport=transport, depth=depth, qkey=qkey, pkey_index=pkey_index)
        queue_pair = _EmulatedQueuePair(self._channel, number, depth, self._info.atomics)
        self._channel.queue_pairs[number] = queue_pair
        return queue_pair

    def close(self) -> None:
        for queue_pair in list(self._channel.queue_pairs.values()):
            queue_pair.close()
        self._channel.fail(errno.EBADF, "the device is closed")
        while self._buffers:
            # A buffer that the caller still has a view of is unmapped when that view goes.
            with contextlib.suppress(BufferError):
                self._buffers.pop().close()
