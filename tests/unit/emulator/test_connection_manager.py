"""Two sides of a connection, with the messages between them in the test's hands."""

import errno
from types import SimpleNamespace

import pytest

from rdmacheck.lab.emulator.stock.cm import abi, messages
from rdmacheck.lab.emulator.stock.cm.connection import Connection
from rdmacheck.lab.emulator.stock.cm.port import Path
from rdmacheck.lab.emulator.stock.cm.switchboard import LETTER
from rdmacheck.lab.emulator.stock.uverbs import states


class Side:
    def __init__(self, number):
        self.posted, self.news = [], []
        port = SimpleNamespace(guid=bytes(8), mtu=1024, gid_indexes={}, exchanges={}, enrol=lambda _: number)
        port.tell = lambda _, letter: self.posted.append(messages.parse(LETTER.unpack(letter).mad))
        self.connection = Connection(Path(port, bytes(4), bytes(4)), self.news.append, 17)

    def pass_to(self, other):
        other.connection.receive(self.posted.pop())


def terms(**fields):
    return abi.TERMS.unpack(abi.TERMS.pack(**{"is_valid": 1, **fields}))


@pytest.fixture
def sides():
    """The server has the client's request."""
    client, server = Side(1), Side(2)
    client.connection.open(7, b"", terms(qpn=17, fetches=4, served_fetches=2, retry_count=5))
    server.connection.take_opening(client.posted.pop(), b"")
    return client, server


@pytest.fixture
def replied(sides):
    """The client has taken the reply, and its word of that is on the way."""
    client, server = sides
    server.connection.accept(b"", terms(qpn=18, fetches=2, served_fetches=3))
    server.pass_to(client)
    client.connection.accept(b"", terms(is_valid=0))
    return client, server


def test_each_side_sends_what_the_other_expects(replied):
    for one, other, (qpn, fetches) in (*replied, (17, 3)), (*replied[::-1], (18, 2)):
        sending, receiving = one.connection.attributes(states.SENDING), other.connection.attributes(states.RECEIVING)
        assert (sending["send_psn"], sending["retry_count"]) == (receiving["receive_psn"], 5)
        assert (receiving["remote_qpn"], sending["max_fetches"]) == (qpn, fetches)


def test_a_silent_peer_is_asked_sixteen_times_and_is_then_unreachable():
    client = Side(1)
    client.connection.open(7, b"", terms())
    while client.connection.deadline:
        client.connection.expire()
    assert [each.kind for each in client.posted] == [messages.REQUEST] * 16
    assert [each[:2] for each in client.news] == [(abi.UNREACHABLE, -errno.ETIMEDOUT)]


def test_a_program_that_is_slow_to_accept_wins_time(sides):
    client, server = sides
    client.connection.expire()
    before = client.connection.deadline
    client.pass_to(server)
    server.pass_to(client)
    assert client.connection.deadline > before + 60


def test_a_lost_word_of_readiness_is_asked_for_again(replied):
    client, server = replied
    client.posted.clear()
    server.connection.expire()
    server.pass_to(client)
    client.pass_to(server)
    assert ([each.kind for each in server.news], server.connection.deadline) == ([abi.ESTABLISHED], None)


def test_a_rejection_brings_its_reason_and_its_words(sides):
    client, server = sides
    server.connection.reject(b"full", messages.BY_THE_PROGRAM)
    server.pass_to(client)
    ((kind, status, told),) = client.news
    assert (kind, status, abi.TERMS.unpack(told).private[:5]) == (abi.REJECTED, 28, b"full\0")
    assert client.connection.deadline is None


def test_private_data_that_does_not_fit_is_refused(sides):
    with pytest.raises(OSError, match="Invalid argument"):
        sides[1].connection.accept(bytes(197), terms())
