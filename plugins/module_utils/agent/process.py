"""The short-lived process that runs a host's part of a validation.

It is controlled through an abstract Unix socket, which leaves no file and admits one agent a host: two runs at once
would count each other's packets. It exits when told to, or at its deadline if the controller has gone.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import resource
import select
import signal
import socket
import struct
import threading
import time
from typing import Any, Iterator

# Jobs import the unused ones late, and by then Ansible has deleted the module's files.
from ..pma import by_ud, by_umad  # noqa: F401  # pylint: disable=unused-import
from ..support.isolated import run_isolated
from ..support.kernel_log import KernelLog
from ..traffic.mailbox import Mailbox
from ..traffic.survey import describe_error, link_state, management_address, survey_ports
from ..verbs import cm, emulator, ibv  # noqa: F401  # pylint: disable=unused-import
from . import remote
from .jobs import Schedule

_TOKEN_BYTES = 32
_STOP_SECONDS = 5.0
_SURVEY_SECONDS = 40.0
_HOLDER_SECONDS = 20.0
_GLANCE_SECONDS = 0.1


def survey(arguments: dict[str, Any]) -> dict[str, Any]:
    """In a process of its own, so that devices that hang cost one deadline and the host can still say so."""

    def describe() -> Iterator[list[dict[str, Any]]]:
        yield survey_ports(arguments.get("devices"), arguments.get("gids"))

    ports, problem = run_isolated({"ports": describe}, _SURVEY_SECONDS)["ports"]
    if problem:
        raise OSError(f"its RDMA devices could not be surveyed: {problem}")
    return {"kernel": os.uname().release, "ports": ports}


def start(arguments: dict[str, Any]) -> dict[str, Any]:
    """Survey the ports and leave an agent running. With another run's agent in the way, return `busy` instead."""
    control = _claim_host(arguments)
    if isinstance(control, dict):
        return {"busy": control}
    with control, _listen(arguments.get("address") or management_address(), arguments.get("tcp_port") or 0) as listener:
        found = survey(arguments)
        # The token is sent sealed with this, because a command line is no place for a secret.
        pad = os.urandom(_TOKEN_BYTES)
        if _fork_daemon():
            try:
                _Agent(arguments, found["ports"], pad, Mailbox(listener)).serve(control)
            finally:
                os._exit(0)
        return {**found, "endpoint": list(listener.getsockname()[:2]), "pad": pad.hex()}


def _claim_host(arguments: dict[str, Any]) -> socket.socket | dict[str, Any]:
    give_up = time.monotonic() + 3 * _STOP_SECONDS
    while True:
        control = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        try:
            control.bind(remote.SOCKET_NAME)
            control.listen()
            return control
        except OSError as error:
            control.close()
            if error.errno != errno.EADDRINUSE or time.monotonic() > give_up:
                raise
        try:
            holder = remote.ask({"state": "identified", "patience": _HOLDER_SECONDS})
            if holder["run"] not in (arguments["run"], arguments.get("replace")):
                return holder
            remote.ask({"state": "stopped", "run": holder["run"], "patience": _HOLDER_SECONDS})
        except socket.timeout:
            raise OSError("another run's agent holds it and does not answer; `ss -xlp` shows its process") from None
        except ConnectionError:
            pass
        time.sleep(0.05)


def _listen(address: str, port: int) -> socket.socket:
    if not 0 <= port < 65536:
        raise OSError(f"{port} is not a TCP port")
    try:
        family, *_unused, place = socket.getaddrinfo(address, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(place[:2], family=family, backlog=1024)
    except OSError as error:
        advice = "set rdmacheck_management_address to an address of this host that the other nodes can reach"
        if error.errno in (errno.EADDRINUSE, errno.EACCES):
            advice = f"set rdmacheck_agent_port to another port than {port}"
        raise OSError(f"cannot listen on {address}: {describe_error(error)}; {advice}") from None


def _fork_daemon() -> bool:
    """True in a new process that holds nothing of the ssh session."""
    child = os.fork()
    if child:
        os.waitpid(child, 0)
        return False
    os.setsid()
    if os.fork():
        os._exit(0)
    os.chdir("/")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)
    return True


class _Agent:
    def __init__(self, arguments: dict[str, Any], ports: list[dict[str, Any]], pad: bytes, mailbox: Mailbox) -> None:
        self._run, self._owner = arguments["run"], arguments.get("owner")
        self._ports, self._pad, self._mailbox = ports, pad, mailbox
        self._idle_seconds = arguments["idle_timeout"]
        self._expires = time.monotonic() + self._idle_seconds
        self._records: list[dict[str, Any]] = []
        self._schedule: Schedule | None = None
        #: A thread of one of these may still be stuck in its port.
        self._all_schedules: list[Schedule] = []
        self._job_ids: list[int] = []
        self._idle = threading.Event()
        self._idle.set()
        self._callers = select.poll()
        # An emulated device has no driver in the kernel, whose log may not even be this node's.
        self._kernel_log = KernelLog() if any(not port["emulated"] for port in ports) else None

    def serve(self, control: socket.socket) -> None:
        for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(stop, signal.default_int_handler)
        # Every peer that waits for this host holds a connection, and the usual soft limit is 1,024.
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._callers.register(control, select.POLLIN)
        threading.Thread(target=self._mailbox.serve, daemon=True).start()
        try:
            while time.monotonic() < self._expires:
                control.settimeout(max(0.01, self._expires - time.monotonic()))
                with contextlib.suppress(OSError), control.accept()[0] as connection:
                    self._converse(connection)
        finally:
            self._halt()

    def _converse(self, connection: socket.socket) -> None:
        connection.settimeout(30)
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        try:
            request = json.loads(remote.read_to_end(connection))
            answer = self._answer(request, struct.unpack("3i", credentials)[1] in (0, os.geteuid()))
        except (KeyError, TypeError, ValueError) as error:
            answer = {"error": f"the request lacks {error}" if isinstance(error, KeyError) else str(error)}
        connection.sendall(json.dumps(answer).encode())

    def _answer(self, request: dict[str, Any], is_trusted: bool) -> dict[str, Any]:
        if request["state"] == "identified":
            return {"run": self._run, "owner": self._owner, "seconds_left": round(self._expires - time.monotonic())}
        if not is_trusted or request["run"] != self._run:
            return {"error": "the agent on this host belongs to another run", "absent": True}
        if request["state"] == "scheduled":
            return self._begin(request)
        if request["state"] == "stopped":
            self._halt()
            self._expires = 0.0
        else:
            if self._schedule:
                self._schedule.go_without(request.get("given_up") or ())
            self._wait(request.get("wait", 0))
        return self._evidence(request.get("cursor", 0))

    def _wait(self, seconds: float) -> None:
        """For the jobs to end, or for another request: after Ctrl-C, the one to stop must not queue behind this."""
        give_up = time.monotonic() + seconds
        while time.monotonic() < give_up and not self._idle.wait(_GLANCE_SECONDS):
            if self._callers.poll(0):
                return

    def _begin(self, request: dict[str, Any]) -> dict[str, Any]:
        job_ids = [job["id"] for job in request["jobs"]]
        # Ansible may repeat a request whose answer was lost.
        if job_ids != self._job_ids:
            if not self._idle.is_set():
                raise ValueError("the agent is still working on its last schedule")
            self._schedule = Schedule(request, self._ports, self._mailbox, self._records.append)
            self._all_schedules.append(self._schedule)
            self._mailbox.token = remote.seal(bytes.fromhex(request["sealed_token"]), self._pad)
            self._job_ids = job_ids
            self._idle.clear()
            threading.Thread(target=self._work, args=(self._schedule,), daemon=True).start()
        self._expires = time.monotonic() + request["deadline"] + self._idle_seconds
        return {"jobs": len(job_ids)}

    def _work(self, schedule: Schedule) -> None:
        try:
            schedule.run()
        finally:
            self._idle.set()

    def _halt(self) -> None:
        if self._schedule is not None:
            self._schedule.stop()
            self._idle.wait(_STOP_SECONDS)
            self._schedule.restore()

    def _evidence(self, cursor: int) -> dict[str, Any]:
        # Read first: a record added in between is then collected, never left behind a true `done`.
        done = self._idle.is_set()
        return {
            "done": done,
            "records": self._records[cursor:],
            "links": [self._link_of(port) for port in self._ports],
            "awaited": self._schedule.awaited() if self._schedule and not done else [],
            "kernel_complaints": self._kernel_log.complaints() if self._kernel_log else [],
        }

    def _link_of(self, port: dict[str, Any]) -> Any:
        """Reading a port that is stuck could hang the agent too."""
        return port["link"] if any(each.is_stuck(port) for each in self._all_schedules) else link_state(port)
