"""Count RoCEv2 bytes with temporary nftables counters, for drivers that count none themselves.

This speaks netlink to nf_tables directly, so the node needs no `nft`. The rules are in a table of their own that
decides no packet's fate. Our socket owns the table, so the kernel removes it however this process ends.
"""

from __future__ import annotations

import errno
import os
import socket
import struct
from contextlib import suppress

from ..netlink import codec
from ..netlink.codec import Attributes, NetlinkError, attribute, nest, string
from ..netlink.connection import NetlinkSocket

_ROCE_PORT = 4791
_NETLINK_NETFILTER = 12
_SUBSYSTEM = 10
_FAMILY_INET = 1
_BATCH_BEGIN, _BATCH_END = 16, 17
_NEW_TABLE, _DELETE_TABLE, _NEW_CHAIN, _NEW_RULE, _GET_RULE = 0, 2, 3, 6, 7
_CREATE = 0x400

_TABLE_NAME, _TABLE_FLAGS, _TABLE_OWNED = 1, 2, 0x2
_CHAIN_TABLE, _CHAIN_NAME, _CHAIN_HOOK = 1, 3, 4
_HOOK_NUMBER, _HOOK_PRIORITY = 1, 2
_RULE_TABLE, _RULE_CHAIN, _RULE_EXPRESSIONS = 1, 2, 4
_LIST_ELEMENT, _EXPRESSION_NAME, _EXPRESSION_DATA = 1, 1, 2
_COUNTER_FIELDS = {"bytes": 1, "packets": 2}
_META_IIF, _META_OIF, _META_L4PROTO = 4, 5, 16
_REGISTER, _EQUALS, _TRANSPORT_HEADER = 1, 0, 2

#: The input and output hooks, each with the key of its interface. Postrouting would see multicast twice: once for
#: the wire, and once for the copy that IP loops back.
_DIRECTIONS = {"rx": (1, _META_IIF), "tx": (3, _META_OIF)}
#: After every firewall rule, so that what the firewall drops is not counted.
_LAST_PRIORITY = 2**31 - 2

_CAUSES = {
    errno.EPERM: "it needs CAP_NET_ADMIN: run as root (become: true, or --sudo)",
    errno.EPROTONOSUPPORT: "this kernel has no nftables (nfnetlink, nf_tables)",
    **dict.fromkeys(
        (errno.EOPNOTSUPP, errno.EINVAL, errno.ENOENT, errno.EAFNOSUPPORT),
        "it needs the nf_tables module of Linux 5.13 or later, which can tie a table to a process",
    ),
}


class NftError(OSError):
    """The counters cannot be set up or read. The text says why."""


class NftCounters:
    """Whole IPv4 and IPv6 datagrams to UDP 4791 on one netdev, counted from entry to exit."""

    def __init__(self, netdev: str, timeout: float = 20.0) -> None:
        self._netdev, self._timeout = netdev, timeout
        self._table = f"rdmacheck_{os.getpid()}_{os.urandom(4).hex()}"
        self._socket: NetlinkSocket | None = None

    def __enter__(self) -> NftCounters:
        try:
            ifindex = socket.if_nametoindex(self._netdev)
        except (OSError, ValueError):
            raise self._error(errno.ENODEV, "this host has no such interface") from None
        try:
            self._socket = NetlinkSocket(_NETLINK_NETFILTER, None, self._timeout)
            self._socket.request(*_batch(_table_with_rules(self._table, ifindex)))
        except OSError as error:
            self.__exit__()
            raise self._error(error.errno, _CAUSES.get(error.errno or 0, error.strerror)) from None
        return self

    def __exit__(self, *_unused: object) -> None:
        connection, self._socket = self._socket, None
        if connection is not None:
            # Closing is enough, unless a forked child still holds the socket.
            with suppress(NetlinkError):
                connection.request(*_batch([_message(_DELETE_TABLE, 0, string(_TABLE_NAME, self._table))]))
            connection.close()

    def read(self) -> dict[str, int]:
        """`tx_bytes`, `tx_packets`, `rx_bytes` and `rx_packets`."""
        if self._socket is None:
            raise self._error(errno.EBADF, "the counters exist only inside the `with` block")
        try:
            replies = self._socket.request(_message(_GET_RULE, codec.DUMP, string(_RULE_TABLE, self._table)))
            counts = {name: value for reply in replies for name, value in _counts(Attributes(reply[4:])).items()}
        except NetlinkError as error:
            raise self._error(error.errno, error.strerror) from None
        if len(counts) != len(_DIRECTIONS) * len(_COUNTER_FIELDS):
            raise self._error(errno.ENOENT, "the rules are gone")
        return counts

    def _error(self, code: int | None, cause: str | None) -> NftError:
        return NftError(code, f"cannot count with nftables on {self._netdev}: {cause}")


def _counts(rule: Attributes) -> dict[str, int]:
    return {
        f"{rule.string(_RULE_CHAIN)}_{unit}": int.from_bytes(counter.raw(field), "big")
        for expression in rule.table(_RULE_EXPRESSIONS, _LIST_ELEMENT)
        if expression.string(_EXPRESSION_NAME) == "counter"
        for counter in expression.nests(_EXPRESSION_DATA)
        for unit, field in _COUNTER_FIELDS.items()
    }


def _table_with_rules(table: str, ifindex: int) -> list[tuple[int, int, bytes]]:
    messages = [_message(_NEW_TABLE, _CREATE, string(_TABLE_NAME, table), _be32(_TABLE_FLAGS, _TABLE_OWNED))]
    for chain, (hook, interface_key) in _DIRECTIONS.items():
        place = nest(_CHAIN_HOOK, _be32(_HOOK_NUMBER, hook), _be32(_HOOK_PRIORITY, _LAST_PRIORITY))
        rule = nest(
            _RULE_EXPRESSIONS,
            _expression("meta", _REGISTER, interface_key) + _equals(struct.pack("=I", ifindex)),
            _expression("meta", _REGISTER, _META_L4PROTO) + _equals(bytes([socket.IPPROTO_UDP])),
            # The destination port: two bytes at offset 2.
            _expression("payload", _REGISTER, _TRANSPORT_HEADER, 2, 2) + _equals(struct.pack(">H", _ROCE_PORT)),
            _expression("counter"),
        )
        messages.append(_message(_NEW_CHAIN, _CREATE, string(_CHAIN_TABLE, table), string(_CHAIN_NAME, chain), place))
        messages.append(_message(_NEW_RULE, _CREATE, string(_RULE_TABLE, table), string(_RULE_CHAIN, chain), rule))
    return messages


def _expression(name: str, *numbers: int, tail: bytes = b"") -> bytes:
    """`numbers` are the expression's attributes 1, 2, 3 and so on."""
    data = nest(_EXPRESSION_DATA, *(_be32(kind, number) for kind, number in enumerate(numbers, 1)), tail)
    return nest(_LIST_ELEMENT, string(_EXPRESSION_NAME, name), data)


def _equals(value: bytes) -> bytes:
    return _expression("cmp", _REGISTER, _EQUALS, tail=nest(3, attribute(1, value)))


def _be32(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack(">I", value))


def _message(command: int, flags: int, *attributes: bytes) -> tuple[int, int, bytes]:
    return _SUBSYSTEM << 8 | command, flags, struct.pack(">BBH", _FAMILY_INET, 0, 0) + b"".join(attributes)


def _batch(messages: list[tuple[int, int, bytes]]) -> list[tuple[int, int, bytes]]:
    """One transaction. Its first reply is the first error, or else the acknowledgement of its last message."""
    marker = struct.pack(">BBH", 0, 0, _SUBSYSTEM)
    kind, flags, payload = messages[-1]
    return [(_BATCH_BEGIN, 0, marker), *messages[:-1], (kind, flags | codec.ACK, payload), (_BATCH_END, 0, marker)]
