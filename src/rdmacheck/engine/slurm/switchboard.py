"""The controller's end of the tasks' connections. They are served by an event loop in a thread of its own."""

import asyncio
import concurrent.futures
import contextlib
import errno
import itertools
import random
import secrets
import socket
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from rdmacheck.engine.fleet import NodeError
from rdmacheck.engine.slurm.queries import SlurmError
from rdmacheck.engine.slurm.task import HEADER

_KNOCK_SECONDS = 20
#: A host that takes longer over its script no longer holds up the next one's.
_TURN_SECONDS = 1
_CLOSE_SECONDS = 30
_LOST = "its task has gone: Slurm ended the job or the step, or lost the node"


@dataclass
class Invitation:
    """For the tasks of one step. Each host may connect once."""

    hosts: set[str]
    on_arrival: Callable[[str], None]
    knock: str = field(default_factory=lambda: secrets.token_hex(32))
    welcome: bytes = field(default_factory=lambda: secrets.token_bytes(32))


class _Link:
    def __init__(self, invitation: Invitation, writer: asyncio.StreamWriter, address: str) -> None:
        self.invitation, self.writer, self.address = invitation, writer, address
        #: The calls that are waited for, by number. None is the answer of a task that has gone.
        self.waiting: dict[int, asyncio.Future[bytes | None]] = {}
        #: Set from a missed deadline until the task is heard again, so that it costs the time only once.
        self.silence: str | None = None

    async def send(self, number: int, script: bytes) -> None:
        if self.writer.is_closing() or self.silence:
            raise NodeError(self.silence or _LOST)
        self.writer.write(HEADER.pack(number, len(script)) + script)
        with contextlib.suppress(OSError):
            await asyncio.wait_for(self.writer.drain(), _TURN_SECONDS)

    def give_up(self, number: int, seconds: float) -> NodeError:
        """An empty script makes a task that is alive drop the one that hangs, and answer."""
        self.silence = f"its task in Slurm gave no answer within {seconds:g} s"
        self.writer.write(HEADER.pack(number, 0))
        return NodeError(self.silence)

    async def read(self, reader: asyncio.StreamReader) -> None:
        try:
            while True:
                number, size = HEADER.unpack(await reader.readexactly(HEADER.size))
                self._deliver(number, await reader.readexactly(size))
                self.silence = None
        finally:
            for number in self.waiting:
                self._deliver(number, None)

    def _deliver(self, number: int, output: bytes | None) -> None:
        if number in self.waiting and not self.waiting[number].done():
            self.waiting[number].set_result(output)


class Switchboard:
    """Listens on one of `ports`, or on any if there are none. `fanout` scripts are in memory at a time."""

    def __init__(self, ports: range, fanout: int) -> None:
        self._listener = _listen(ports)
        self.port: int = self._listener.getsockname()[1]
        self._invitations: dict[str, Invitation] = {}
        self._links: dict[str, _Link] = {}
        self._numbers = itertools.count()
        self._turns = asyncio.Semaphore(fanout)
        self._closing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def invite(self, hosts: Collection[str], on_arrival: Callable[[str], None]) -> Invitation:
        invitation = Invitation(set(hosts), on_arrival)
        self._invitations[invitation.knock] = invitation
        return invitation

    def dismiss(self, invitation: Invitation) -> None:
        """Hang up on its tasks, which then end."""
        self._loop.call_soon_threadsafe(self._dismiss, invitation)

    def has_silent_task(self, invitation: Invitation) -> bool:
        return any(link.silence for link in list(self._links.values()) if link.invitation is invitation)

    def address_of(self, host: str) -> str | None:
        """The host's own, on its way to the controller."""
        link = self._links.get(host)
        return link.address if link else None

    def call(self, host: str, script: Callable[[], str], seconds: float) -> concurrent.futures.Future[str]:
        """The script's output, or NodeError."""
        return asyncio.run_coroutine_threadsafe(self._call(host, script, seconds), self._loop)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(_CLOSE_SECONDS)

    def _work(self) -> None:
        # On leaving, the runner cancels every call and connection.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        server = await asyncio.start_server(self._attend, sock=self._listener, backlog=socket.SOMAXCONN)
        await self._closing.wait()
        server.close()

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Whoever has no invitation is hung up on, having been told nothing.
        with contextlib.suppress(OSError, EOFError, ValueError, KeyError, asyncio.CancelledError):
            knock, host, address = (await asyncio.wait_for(reader.readline(), _KNOCK_SECONDS)).decode().split()
            invitation = self._invitations[knock]
            invitation.hosts.remove(host)
            link = self._links[host] = _Link(invitation, writer, address)
            writer.write(invitation.welcome)
            invitation.on_arrival(host)
            await link.read(reader)
        writer.transport.abort()

    def _dismiss(self, invitation: Invitation) -> None:
        self._invitations.pop(invitation.knock, None)
        for link in self._links.values():
            if link.invitation is invitation:
                link.writer.transport.abort()

    async def _call(self, host: str, script: Callable[[], str], seconds: float) -> str:
        link, number = self._links[host], next(self._numbers)
        answer: asyncio.Future[bytes | None] = self._loop.create_future()
        link.waiting[number] = answer
        try:
            async with self._turns:
                deadline = self._loop.time() + seconds
                await link.send(number, script().encode())
            async with asyncio.timeout_at(deadline):
                output = await answer
        except TimeoutError:
            raise link.give_up(number, seconds) from None
        finally:
            del link.waiting[number]
        if output is None:
            raise NodeError(_LOST)
        return output.decode(errors="replace")


def _listen(ports: range) -> socket.socket:
    is_dual = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual else socket.AF_INET
    for port in random.sample(ports, len(ports)) or [0]:
        try:
            return socket.create_server(("", port), family=family, dualstack_ipv6=is_dual)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise SlurmError(f"cannot listen for Slurm's tasks: {error.strerror}") from None
    raise SlurmError("every port of Slurm's SrunPortRange is in use on this machine")
