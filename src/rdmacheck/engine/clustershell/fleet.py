"""A node set as a fleet. ClusterShell's event loop has a thread of its own, so connections last between calls."""

import functools
import queue
import shlex
import shutil
import threading
from collections.abc import Callable, Iterator
from typing import Any

from ClusterShell.Event import EventHandler
from ClusterShell.Task import Task

from rdmacheck.engine.bundle import build_script
from rdmacheck.engine.clustershell.connections import PYTHON_ARGUMENTS, Call, Connections
from rdmacheck.engine.clustershell.gateways import Gateways
from rdmacheck.engine.clustershell.ssh import ssh_command
from rdmacheck.engine.clustershell.topology import find_gateway_tree
from rdmacheck.engine.fleet import NodeFunction, Reply, Requests
from rdmacheck.engine.node_set_fleet import NodeSetFleet, allow_connections
from rdmacheck.engine.target import DEFAULT_FORKS, Event, Target
from rdmacheck.errors import InputError, RdmacheckError

#: An agent listens on the address that ssh came in on, which sudo would hide from it.
_SUDO = 'sudo -n env SSH_CONNECTION="$SSH_CONNECTION" '
_CLOSE_SECONDS = 30


class ClusterShellFleet(NodeSetFleet):
    def __init__(
        self, target: Target, on_event: Callable[[Event], None] | None = None, *, keep_open: bool = False
    ) -> None:
        super().__init__(target, on_event)
        if not shutil.which("ssh"):
            raise RdmacheckError("-w needs the program ssh, which is not installed")
        fanout = target.forks or DEFAULT_FORKS
        tree = find_gateway_tree()
        gateways = tree.inner_node_count() if tree else 0
        allow_connections(gateways + (len(self.hosts) if keep_open else min(fanout, len(self.hosts))))
        python = shlex.quote(self._python)
        remote_command = f"{_SUDO if target.sudo else ''}{python} {PYTHON_ARGUMENTS}"
        ssh = functools.partial(ssh_command, config=target.ssh_config)

        def connect(task: Any) -> Connections | Gateways:
            direct = Connections(task, lambda host: ssh(host, remote_command), fanout, keep_open)
            return Gateways(tree, direct, remote_command, ssh) if tree else direct

        self._loop = _Loop(connect)

    def _replies(self, function: NodeFunction, requests: Requests, seconds: float) -> Iterator[Reply]:
        def call(host: str, deliver: Callable[[Reply], None]) -> Call:
            script = functools.partial(build_script, function.entry, requests[host])
            return Call(host, script, seconds, deliver, function.is_repeatable(requests[host]))

        return self._loop.call(list(requests), call)

    def close(self) -> None:
        self._loop.close()


class _Loop(EventHandler):  # type: ignore[misc]
    """Carries calls to the loop's thread, and replies back."""

    def __init__(self, make_connections: Callable[[Any], Connections | Gateways]) -> None:
        self._thread = threading.Thread(target=self._serve, daemon=True)
        try:
            self._shell = Task(self._thread)
        except KeyError as error:
            raise InputError(f"ClusterShell's defaults.conf names an engine that it does not have: {error}") from None
        self._port = self._shell.port(self)
        self._make_connections = make_connections
        self._replies: queue.SimpleQueue[Reply | RdmacheckError] = queue.SimpleQueue()
        self._crash: RdmacheckError | None = None
        self._thread.start()

    def call(self, hosts: list[str], make_call: Callable[[str, Callable[[Reply], None]], Call]) -> Iterator[Reply]:
        # A queue of its own, which late replies to an interrupted call cannot reach.
        replies = self._replies = queue.SimpleQueue()
        if self._crash:
            raise self._crash
        self._port.msg_send([make_call(host, replies.put) for host in hosts])
        for _ in hosts:
            reply = replies.get()
            if isinstance(reply, RdmacheckError):
                raise reply
            yield reply

    def close(self) -> None:
        if not self._crash:
            self._port.msg_send(None)
        self._thread.join(_CLOSE_SECONDS)

    def _serve(self) -> None:
        try:
            self._connections = self._make_connections(self._shell)
            self._shell.set_default("stdout_msgtree", False)
            self._shell.set_default("stderr_msgtree", False)
            self._shell.resume()
        except Exception as error:  # Whatever it is, the caller must not wait for replies that will never come.
            self._crash = RdmacheckError(f"cannot run ssh: {error!r}")
            self._replies.put(self._crash)

    def ev_msg(self, port: Any, msg: list[Call] | None) -> None:
        if msg is None:
            self._connections.close()
            self._shell.abort(kill=True)
        else:
            self._connections.begin(msg)
