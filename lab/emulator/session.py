"""One client of the verbs socket. Whatever it made is freed when it goes."""

from __future__ import annotations

import array
import errno
import json
import os
import socket
import struct
from itertools import starmap
from typing import TYPE_CHECKING, Any, Callable

from . import protocol
from .callers import CAP_NET_RAW, CONTROLLED_QKEY, Caller
from .core.queue_pair import QueuePair
from .core.work import Address, Connection, Domain, make_receive_request, make_send_request
from .errors import refusal

if TYPE_CHECKING:
    from .daemon import Daemon

_LARGEST_BACKLOG = 64 << 20
_MAX_DESCRIPTORS = 4
#: The last fields of a send request, which the socket's records lack: not solicited, and not fenced.
_NO_FLAGS = (False, False)
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError, struct.error)


def _whole_numbers(*values: object) -> None:
    if not all(isinstance(value, int) for value in values):
        raise TypeError("expected whole numbers")


def _gid(text: str) -> bytes:
    try:
        return socket.inet_pton(socket.AF_INET6, text)
    except OSError:
        raise refusal(errno.EINVAL, f"{text!r} is not a GID") from None


class Session:
    def __init__(self, daemon: Daemon, connection: socket.socket) -> None:
        self.connection = connection
        self._daemon = daemon
        self._device = daemon.device
        self._caller = Caller(connection)
        self._domain = Domain()
        self._queue_pairs: dict[int, QueuePair] = {}
        self._descriptors: list[int] = []
        self._input = bytearray()
        self._output = bytearray()

    def read(self) -> bool:
        """Serve what the client has sent. Return False if it has gone or broken the protocol."""
        try:
            data, ancillary, _, _ = self.connection.recvmsg(1 << 17, socket.CMSG_SPACE(4 * _MAX_DESCRIPTORS))
        except OSError as error:
            return isinstance(error, BlockingIOError)
        for _, _, descriptors in ancillary:
            self._descriptors += array.array("i", descriptors)
        self._input += data
        while len(self._input) >= protocol.FRAME.size:
            length, kind = protocol.FRAME.unpack_from(self._input)
            end = protocol.FRAME.size + length
            if length > protocol.LARGEST_FRAME:
                return False
            if len(self._input) < end:
                break
            body = bytes(self._input[protocol.FRAME.size : end])
            del self._input[:end]
            if not self._serve(kind, body):
                return False
        return bool(data) and len(self._descriptors) <= _MAX_DESCRIPTORS

    def write(self) -> bool | None:
        """Pass on replies and completions. Return whether some must wait, or None if the client is lost."""
        self._queue_completions()
        if self._output:
            try:
                del self._output[: self.connection.send(self._output)]
            except BlockingIOError:
                pass
            except OSError:
                return None
        return None if len(self._output) > _LARGEST_BACKLOG else bool(self._output)

    def close(self) -> None:
        for queue_pair in self._queue_pairs.values():
            self._device.destroy_queue_pair(queue_pair)
        self._daemon.memory.release(self._domain)
        for descriptor in self._descriptors:
            os.close(descriptor)
        self.connection.close()

    def _queue_completions(self) -> None:
        completions = self._domain.completions
        if completions:
            records = b"".join(starmap(protocol.COMPLETION.pack, completions))
            self._output += protocol.frame(protocol.COMPLETIONS, records)
            completions.clear()

    def _serve(self, kind: int, body: bytes) -> bool:
        reply: dict[str, Any] = {"result": None}
        try:
            if kind == protocol.CALL:
                reply["result"] = self._call(json.loads(body))
            else:
                self._post(kind, body)
        except OSError as error:
            reply = {"errno": error.errno, "message": error.strerror}
        except _MALFORMED as error:
            reply = {"errno": errno.EINVAL, "message": f"malformed request: {error}"}
        if kind == protocol.SENDS:
            return "result" in reply
        self._queue_completions()
        self._output += protocol.frame(protocol.REPLY, json.dumps(reply).encode())
        return True

    def _post(self, kind: int, body: bytes) -> None:
        queue_pair = self._queue_pair(*protocol.QPN.unpack_from(body))
        records = body[protocol.QPN.size :]
        if kind == protocol.SENDS:
            requests = protocol.SEND_REQUEST.iter_unpack(records)
            queue_pair.post_send([make_send_request(fields + _NO_FLAGS) for fields in requests])
        elif kind == protocol.RECEIVES:
            queue_pair.post_receive(list(map(make_receive_request, protocol.RECEIVE_REQUEST.iter_unpack(records))))
        else:
            raise ValueError(f"unknown frame {kind}")

    def _call(self, arguments: dict[str, Any]) -> object:
        name = arguments.pop("method")
        daemon = self._daemon
        controls: dict[str, Callable[..., object]] = {
            "stop": daemon.stop,
            "inject": daemon.inject,
            "heal": daemon.heal,
            "configure": daemon.configure,
        }
        if name not in controls:
            return getattr(self, f"_call_{name}")(**arguments)
        if not self._caller.is_owner:
            raise refusal(errno.EPERM, f"only root or the user who started the emulator may {name} it")
        return controls[name](**arguments)

    def _queue_pair(self, number: int) -> QueuePair:
        if number not in self._queue_pairs:
            raise refusal(errno.EINVAL, f"there is no queue pair {number}")
        return self._queue_pairs[number]

    def _call_status(self) -> dict[str, object]:
        return self._daemon.status()

    def _call_open(self, version: int, port: int) -> dict[str, object]:
        if version != protocol.VERSION:
            raise refusal(errno.EPROTO, "the emulator is from another version of rdmacheck; provision the node again")
        if port != 1:
            raise refusal(errno.EINVAL, f"the device has no port {port}")
        return {"atomics": self._device.profile.atomics, "multicast_groups": self._device.groups.capacity}

    def _call_query_port(self) -> dict[str, object]:
        self._daemon.catch_up()
        return {"active": self._device.active, "active_mtu": self._device.active_mtu, "lid": 0}

    def _call_register(self) -> tuple[int, int]:
        if not self._descriptors:
            raise refusal(errno.EBADF, "no memory came with the call, or the emulator has too many files open")
        descriptor = self._descriptors.pop(0)
        try:
            return self._daemon.memory.register(self._domain, descriptor)
        finally:
            os.close(descriptor)

    def _call_create(self, transport: str, depth: int, qkey: int, pkey_index: int = 0) -> int:
        _whole_numbers(depth, qkey, pkey_index)
        if pkey_index != 0:
            raise refusal(errno.EINVAL, f"the port has no P_Key at index {pkey_index}")
        if transport == "ud" and qkey & CONTROLLED_QKEY and not self._caller.has(CAP_NET_RAW):
            raise refusal(errno.EPERM, "a controlled Q_Key needs CAP_NET_RAW")
        queue_pair = self._device.create_queue_pair(self._domain, transport, depth, qkey)
        self._queue_pairs[queue_pair.number] = queue_pair
        return queue_pair.number

    def _call_connect(
        self, qpn: int, gid: str, source_gid_index: int, traffic_class: int, flow_label: int, **numbers: int
    ) -> None:
        _whole_numbers(source_gid_index, traffic_class, flow_label, *numbers.values())
        address = Address(_gid(gid), source_gid_index, traffic_class, flow_label)
        self._queue_pair(qpn).connect(Connection(address, **numbers))

    def _call_activate(self, qpn: int) -> None:
        self._queue_pair(qpn).activate()

    def _call_attach(self, qpn: int, gid: str) -> None:
        self._change_membership(self._device.groups.attach, qpn, gid)

    def _call_detach(self, qpn: int, gid: str) -> None:
        self._change_membership(self._device.groups.detach, qpn, gid)

    def _change_membership(self, change: Callable[[QueuePair, bytes], None], qpn: int, gid: str) -> None:
        # Packets that have arrived belong to the members of that moment.
        self._daemon.drain()
        change(self._queue_pair(qpn), _gid(gid))

    def _call_destroy(self, qpn: int) -> None:
        # The kernel would have counted the packets that have arrived for it.
        self._daemon.drain()
        self._device.destroy_queue_pair(self._queue_pair(qpn))
        del self._queue_pairs[qpn]
