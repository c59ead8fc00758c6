"""ssh's ProxyCommand: join standard input and output to a node's port 22.

Usage: relay.py CONTROL_SOCKET NODE

One starts for every new connection, so this imports next to nothing.
"""

import _socket
import os
import select
import sys

_CONNECT_SECONDS = 30
_CHUNK_BYTES = 1 << 16


def _dial(control: _socket.socket, node: str) -> _socket.socket:
    control.send(b'{"op": "dial", "node": "%s"}' % node.encode())
    answer, ancillary, _, _ = control.recvmsg(4096, _socket.CMSG_SPACE(4))
    value = answer.decode().rpartition(': "')[2].rstrip('"}')
    if not ancillary:
        raise OSError(value)
    line = _socket.socket(fileno=int.from_bytes(ancillary[0][2], sys.byteorder))
    line.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    line.settimeout(_CONNECT_SECONDS)
    line.connect((value, 22))
    return line


def _pump(control: int, line: int) -> None:
    """Never blocks on a write, so that neither direction can stall the other."""
    sinks = {0: line, line: 1}
    waiting = {line: b"", 1: b""}
    os.set_blocking(1, False)
    while True:
        sources = [source for source, sink in sinks.items() if not waiting[sink]]
        readable, writable, _ = select.select([control, *sources], [sink for sink in waiting if waiting[sink]], [])
        if control in readable:
            return
        for source in readable:
            waiting[sinks[source]] = os.read(source, _CHUNK_BYTES)
            if not waiting[sinks[source]]:
                return
        for sink in writable:
            waiting[sink] = waiting[sink][os.write(sink, waiting[sink]) :]


def _main(control_path: str, node: str) -> None:
    control = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    try:
        control.connect(control_path)
        line = _dial(control, node)
        _pump(control.fileno(), line.fileno())
    except OSError as error:
        sys.exit(f"{node}: {error}")


if __name__ == "__main__":
    _main(*sys.argv[1:])
