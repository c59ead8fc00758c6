"""The client's patience and parser, against a socket that answers late, wrongly or never."""

import contextlib
import errno
import socket
import struct
import threading
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.rdmacheck.fabric.plugins.module_utils.netlink import codec
from ansible_collections.rdmacheck.fabric.plugins.module_utils.netlink.rdma import Holder, NetlinkError, RdmaNetlink

GET, DELLINK, SYS_GET, RES_PD_GET, STAT_SET, RES_CTX_GET = (5120 + command for command in (1, 4, 6, 14, 16, 22))


def reply(request, payload):
    return codec.message(request.type, 0, request.sequence, payload)


def end(request, code=0, kind=codec.ERROR):
    return codec.message(kind, 0, request.sequence, struct.pack("=i", -code))


@contextlib.contextmanager
def served(script, timeout=30):
    """A client of one device, rxe0. `script(request)` gives the datagrams that answer anything but the listing."""
    address = f"\0{uuid.uuid4()}"

    def serve():
        with listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
            while datagram := connection.recv(65536):
                (request,) = codec.messages(datagram)
                listing = [reply(request, codec.u32(1, 7) + codec.string(2, "rxe0")), end(request, kind=codec.DONE)]
                for answer in listing if request.type == GET else script(request):
                    if answer is None:
                        return
                    connection.send(answer)

    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        with RdmaNetlink(address, timeout) as client:
            yield client


def errno_of(call):
    with pytest.raises(NetlinkError) as raised:
        call()
    return raised.value.errno


def test_a_set_is_encoded_as_the_kernel_demands():
    seen = []
    with served(lambda request: (seen.append(request.payload), [end(request)])[1]) as client:
        client.set_optional_counters("rxe0", 1, [17, 19])

    assert seen == [struct.pack("=HHI HHI HH HHI HHI", 8, 1, 7, 8, 3, 1, 20, 0x8000 | 80, 8, 94, 17, 8, 94, 19)]


def test_a_late_answer_is_not_taken_for_the_next_requests():
    requests = []

    def script(request):
        requests.append(request)
        shared, exclusive = codec.attribute(66, b"\1"), codec.attribute(66, b"\0")
        return [reply(requests[0], shared), reply(request, exclusive)] if len(requests) == 2 else []

    with served(script, timeout=1) as client:
        assert errno_of(client.namespace_mode) == errno.ETIMEDOUT
        assert client.namespace_mode() == "exclusive"


def test_a_deletion_is_acknowledged_or_refused():
    codes = [0, errno.EPERM]
    with served(lambda request: [end(request, codes.pop(0))] if request.type == DELLINK else []) as client:
        client.delete_link("rxe0")
        assert errno_of(lambda: client.delete_link("rxe0")) == errno.EPERM


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (lambda request: end(request, errno.EPERM), errno.EPERM),
        (lambda request: None, errno.ECONNRESET),
        (lambda request: reply(request, b"")[:10], errno.EBADMSG),
        (lambda request: reply(request, bytes(8))[:-4], errno.EBADMSG),
        (lambda request: reply(request, struct.pack("=HH", 0, 66)), errno.EBADMSG),
        (lambda request: reply(request, codec.attribute(66, b"abc")), errno.EBADMSG),
        (lambda request: reply(request, b""), errno.EBADMSG),
    ],
)
def test_a_bad_answer_is_an_error(answer, code):
    with served(lambda request: [answer(request)]) as client:
        assert errno_of(client.namespace_mode) == code


def test_an_unknown_device_is_named_with_those_present():
    with served(lambda request: []) as client, pytest.raises(NetlinkError, match=r"rxe1 \(devices here: rxe0\)"):
        client.statistics("rxe1")


def test_an_old_kernel_gives_holders_by_their_protection_domains():
    def script(request):
        if request.type == RES_CTX_GET:
            return [end(request, errno.EINVAL)]
        process, kernel = codec.nest(47, codec.u32(28, 2**31)), codec.nest(47, codec.string(29, "ib_core"))
        return [reply(request, codec.nest(46, process, kernel, process)) + end(request, kind=codec.DONE)]

    with served(script) as client:
        assert client.holders("rxe0") == [Holder(2**31, "unknown")]


@given(st.lists(st.binary(max_size=9), max_size=5))
def test_attributes_of_any_length_survive_the_round_trip(values):
    attributes = codec.Attributes(b"".join(codec.attribute(kind, value) for kind, value in enumerate(values)))

    assert [attributes.raw(kind) for kind in range(len(values))] == values
