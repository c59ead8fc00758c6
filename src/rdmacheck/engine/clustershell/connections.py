"""Connections to nodes, in ClusterShell's event loop. All of this runs in the loop's thread.

On the node, one Python reads scripts from standard input, a line each, and runs each in a child. It ends when its
input does, so it cannot outlive the controller.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ClusterShell.Event import EventHandler

from rdmacheck.engine.bundle import PYTHON_FLAGS, read_answer
from rdmacheck.engine.clustershell.ssh import SshWorker, failure
from rdmacheck.engine.fleet import NodeError, Reply, UnreachableError

#: What follows the node's Python. It has no character that any login shell reads within quotes.
PYTHON_ARGUMENTS = f"{PYTHON_FLAGS} -c 'exec(eval(input()))'"

_DONE = "rdmacheck-done"
_SERVER = f"""\
import os, sys
os.write(1, b"\\n")
for line in sys.stdin:
    if not os.fork():
        exec(eval(line), dict())
    os.wait()
    os.write(1, b"\\n{_DONE}\\n")
"""


@dataclass(frozen=True)
class Call:
    host: str
    #: Called when the host's turn comes, so that the scripts of a large fleet are never all in memory.
    script: Callable[[], str]
    seconds: float
    deliver: Callable[[Reply], None]


class Connections:
    """ClusterShell's fan-out limits those that are logging in or at their first call. Open ones are on top of it."""

    def __init__(self, task: Any, command_for: Callable[[str], list[str]], fanout: int, keep_open: bool) -> None:
        self.task, self._command_for, self._fanout, self._keep_open = task, command_for, fanout, keep_open
        self._by_host: dict[str, _Connection] = {}
        self._kept: set[str] = set()
        self._set_fanout()

    def begin(self, calls: list[Call]) -> None:
        """Calls that are still unanswered were interrupted, and are dropped."""
        self._hang_up([each for each in self._by_host.values() if each.call])
        for call in calls:
            if call.host in self._by_host:
                self._by_host[call.host].send(call)
            else:
                connection = self._by_host[call.host] = _Connection(self, call, self._command_for(call.host))
                self.task.schedule(connection.worker)

    def close(self) -> None:
        self._hang_up(list(self._by_host.values()))

    def _hang_up(self, connections: list["_Connection"]) -> None:
        # Those that wait go first, or each place that came free would start one of them.
        for connection in sorted(connections, key=lambda each: each.has_started):
            connection.hang_up()

    def answered(self, connection: "_Connection") -> None:
        if self._keep_open:
            self._kept.add(connection.host)
            self._set_fanout()
            # By itself, ClusterShell fills a free place only when a connection ends.
            self.task._engine.start_clients()
        else:
            connection.hang_up()

    def forget(self, connection: "_Connection") -> None:
        if self._by_host.get(connection.host) is connection:
            del self._by_host[connection.host]
            self._kept.discard(connection.host)
            self._set_fanout()

    def _set_fanout(self) -> None:
        self.task.set_info("fanout", self._fanout + len(self._kept))


class _Connection(EventHandler):  # type: ignore[misc]
    def __init__(self, pool: Connections, call: Call, command: list[str]) -> None:
        self.host, self._pool = call.host, pool
        self.call: Call | None = call
        self.has_started = False
        self.worker = SshWorker("node", self, command=command, stderr=True)
        self._output: list[str] = []
        self._complaints: list[str] = []
        self._deadline: Any = None

    def send(self, call: Call) -> None:
        self.call = call
        self._deadline = self._pool.task.timer(call.seconds, self)
        self._write(call.script())

    def hang_up(self) -> None:
        self._end_call()
        self._pool.forget(self)
        self.worker.abort()

    def _write(self, script: str) -> None:
        self.worker.write(f"{script!a}\n".encode())

    def _end_call(self) -> Call | None:
        call, self.call = self.call, None
        self._output, self._complaints = [], []
        if self._deadline:
            self._deadline.invalidate()
        return call

    def _reply(self, reply: Reply) -> None:
        if call := self._end_call():
            call.deliver(reply)

    def _read_reply(self) -> Reply:
        try:
            return Reply(self.host, read_answer("\n".join(["", *self._output]), "\n".join(self._complaints)))
        except NodeError as error:
            return Reply(self.host, error=error)

    def ev_pickup(self, worker: Any, node: str) -> None:
        self.has_started = True
        if self.call:
            self._write(_SERVER)
            self.send(self.call)

    def ev_read(self, worker: Any, node: str, sname: str, msg: bytes) -> None:
        line = msg.decode(errors="replace")
        if sname == worker.SNAME_STDERR:
            self._complaints.append(line)
        elif line != _DONE:
            worker.is_logged_in = True
            self._output.append(line)
        elif self.call:
            self._reply(self._read_reply())
            self._pool.answered(self)

    def ev_timer(self, timer: Any) -> None:
        if self.call:
            self._reply(Reply(self.host, error=UnreachableError(f"no answer within {self.call.seconds:g} s")))
            self.hang_up()

    def ev_hup(self, worker: Any, node: str, rc: int) -> None:
        said = [line for line in self._complaints or self._output if line.strip()]
        self._reply(Reply(self.host, error=failure(rc, said)))
        self._pool.forget(self)
