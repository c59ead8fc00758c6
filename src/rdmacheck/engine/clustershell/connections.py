"""Connections to nodes, in ClusterShell's event loop. All of this runs in the loop's thread.

On the node, one Python says whether it can run our bytecode, and reads scripts from standard input, a line each. It
runs each in a child, or the only one itself. It ends when its input does, so it cannot outlive the controller.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ClusterShell.Event import EventHandler

from rdmacheck.engine.bundle import ANSWER_MARK, IS_SAME_PYTHON, PYTHON_FLAGS, read_answer
from rdmacheck.engine.clustershell.ssh import SshWorker, failure
from rdmacheck.engine.fleet import NodeError, Reply, UnreachableError

#: What follows the node's Python. It has no character that any login shell reads within quotes. The shell stays to
#: report a Python that is killed, since ssh would give the status that means it could not connect.
PYTHON_ARGUMENTS = f"{PYTHON_FLAGS} -c 'exec(eval(input()))' && exit"

_DONE = "rdmacheck-done"
_WANTS_BYTECODE, _WANTS_SOURCE = "rdmacheck-wants-bytecode", "rdmacheck-wants-source"
_GREETING = f"""\
import os, sys
os.write(1, b"\\n{_WANTS_BYTECODE}\\n" if {IS_SAME_PYTHON} else b"\\n{_WANTS_SOURCE}\\n")
"""
_ONCE = _GREETING + "exec(eval(input()), dict())"
_SERVER = f"""\
{_GREETING}
for line in sys.stdin:
    if not os.fork():
        exec(eval(line), dict())
    os.wait()
    os.write(1, b"\\n{_DONE}\\n")
"""


@dataclass(frozen=True)
class Call:
    host: str
    #: Takes the keywords of `build_script`. Called at the host's turn, so that not all scripts are in memory at once.
    script: Callable[..., str]
    seconds: float
    deliver: Callable[[Reply], None]
    #: Whether a host that may have run it already can be sent it again.
    is_repeatable: bool = False

    def no_answer(self) -> UnreachableError:
        return UnreachableError(f"no answer within {self.seconds:g} s")


def _input(script: str) -> bytes:
    return f"{script!a}\n".encode()


def whole_input(script: str) -> bytes:
    """For a Python that is to run this script and no other."""
    return _input(_ONCE) + _input(script)


@dataclass
class Transcript:
    """What a host and its ssh have said during one call."""

    #: Whether the node's Python ends with this script.
    is_last: bool = True
    is_logged_in: bool = False
    #: Once the node's Python has said so.
    wants_bytecode: bool | None = None
    output: list[str] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)

    def add(self, line: bytes, *, is_complaint: bool) -> bool:
        """Whether the script has ended."""
        text = line.decode(errors="replace")
        if is_complaint:
            self.complaints.append(text)
            return False
        self.is_logged_in = True
        if text in (_WANTS_BYTECODE, _WANTS_SOURCE):
            self.wants_bytecode = text == _WANTS_BYTECODE
        elif text != _DONE:
            self.output.append(text)
        return text.startswith(ANSWER_MARK) if self.is_last else text == _DONE

    def reply(self, host: str) -> Reply:
        try:
            return Reply(host, read_answer("\n".join(["", *self.output]), "\n".join(self.complaints)))
        except NodeError as error:
            return Reply(host, error=error)

    def failure(self, status: int) -> NodeError:
        """Why ssh ended before the script did."""
        return failure(status, [line for line in self.complaints or self.output if line.strip()])


class Connections:
    """ClusterShell's fan-out limits those that are logging in or at their first call. Open ones are on top of it."""

    def __init__(self, task: Any, command_for: Callable[[str], list[str]], fanout: int, keep_open: bool) -> None:
        self.task, self._command_for, self.fanout, self.keep_open = task, command_for, fanout, keep_open
        self._by_host: dict[str, _Connection] = {}
        self._kept: set[str] = set()
        self._set_fanout()

    def begin(self, calls: list[Call]) -> None:
        """Calls that are still unanswered were interrupted, and are dropped."""
        self._hang_up([each for each in self._by_host.values() if each.call])
        self.add(calls)

    def add(self, calls: list[Call]) -> None:
        for call in calls:
            if call.host in self._by_host:
                self._by_host[call.host].send(call)
            else:
                connection = self._by_host[call.host] = _Connection(self, call, self._command_for(call.host))
                self.task.schedule(connection.worker)

    def has_started(self, host: str) -> bool:
        return host in self._by_host and self._by_host[host].has_started

    def is_logged_in(self, host: str) -> bool:
        return host in self._by_host and self._by_host[host].worker.is_logged_in

    def drop(self, hosts: list[str]) -> None:
        self._hang_up([self._by_host[host] for host in hosts if host in self._by_host])

    def close(self) -> None:
        self._hang_up(list(self._by_host.values()))

    def _hang_up(self, connections: list["_Connection"]) -> None:
        # Those that wait go first, or each place that came free would start one of them.
        for connection in sorted(connections, key=lambda each: each.has_started):
            connection.hang_up()

    def answered(self, connection: "_Connection") -> None:
        if self.keep_open:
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
        self.task.set_info("fanout", self.fanout + len(self._kept))


class _Connection(EventHandler):  # type: ignore[misc]
    def __init__(self, pool: Connections, call: Call, command: list[str]) -> None:
        self.host, self._pool = call.host, pool
        self.call: Call | None = call
        self.has_started = False
        self.worker = SshWorker("node", self, command=command, stderr=True)
        self._transcript = Transcript(is_last=not self._pool.keep_open)
        self._deadline: Any = None
        self._wants_bytecode: bool | None = None

    def send(self, call: Call) -> None:
        self.call = call
        self._deadline = self._pool.task.timer(call.seconds, self)
        self._write_script()

    def _write_script(self) -> None:
        if self.call and self._wants_bytecode is not None:
            script = self.call.script(bytecode=self._wants_bytecode, source=not self._wants_bytecode)
            self.worker.write(_input(script))

    def hang_up(self) -> None:
        self._end_call()
        self._pool.forget(self)
        self.worker.abort()

    def _end_call(self) -> Call | None:
        call, self.call = self.call, None
        self._transcript = Transcript(is_last=not self._pool.keep_open)
        if self._deadline:
            self._deadline.invalidate()
        return call

    def _reply(self, reply: Reply) -> None:
        if call := self._end_call():
            call.deliver(reply)

    def ev_pickup(self, worker: Any, node: str) -> None:
        self.has_started = True
        if self.call:
            self.worker.write(_input(_SERVER if self._pool.keep_open else _ONCE))
            self.send(self.call)

    def ev_read(self, worker: Any, node: str, sname: str, msg: bytes) -> None:
        is_complaint = sname == worker.SNAME_STDERR
        worker.is_logged_in |= not is_complaint
        if self._transcript.add(msg, is_complaint=is_complaint) and self.call:
            self._reply(self._transcript.reply(self.host))
            self._pool.answered(self)
        elif self._wants_bytecode is None:
            self._wants_bytecode = self._transcript.wants_bytecode
            self._write_script()

    def ev_timer(self, timer: Any) -> None:
        if self.call:
            self._reply(Reply(self.host, error=self.call.no_answer()))
            self.hang_up()

    def ev_hup(self, worker: Any, node: str, rc: int) -> None:
        self._reply(Reply(self.host, error=self._transcript.failure(rc)))
        self._pool.forget(self)
