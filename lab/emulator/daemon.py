"""The daemon: one thread that sleeps until a packet, a client, the netdev or a timer needs the core."""

from __future__ import annotations

import contextlib
import errno
import os
import select
import signal
import socket
import time
from functools import cached_property, partial
from typing import TYPE_CHECKING, Callable

from .callers import CAP_NET_ADMIN, Caller
from .core.device import Device
from .drivers import LIVE_OPTIONS, OPTIONS, PROFILES, profiles_with
from .memory import SharedMemory
from .netdev import Netdev
from .rdma_netlink import Identity, RdmaNetlink
from .runtime import RunDirectory
from .session import Session
from .settings import Settings
from .sysfs import Tree
from .wire import Wire

if TYPE_CHECKING:
    from .stock.cm.switchboard import Switchboard

_AT_ONCE = 0.0
_PACKETS_PER_TURN = 256
_NETLINK_BYTES = 1 << 15


class Daemon:
    """Making one publishes the device. The caller holds the run directory's lock, and tidies it afterwards."""

    def __init__(self, settings: Settings, run: RunDirectory, sha256: str | None, receive_buffer: int) -> None:
        profile = PROFILES[settings.profile]
        self._settings, self._sha256 = settings, sha256
        self.netdev = Netdev(settings.netdev)
        self._wire = Wire(settings.netdev, self.netdev.index, not profile.multicast_loopback, receive_buffer)
        self.device = Device(profile, self._wire)
        self.device.driver.configure(settings.options)
        self.device.agent.connection_manager = lambda packet: self.switchboard.receive(packet)
        self.memory = SharedMemory()
        state = self.netdev.state
        self.device.set_link(state.up, state.carrier, state.mtu)
        self.device.set_gids(self.netdev.gids)
        self._poller = select.epoll()
        self._handlers: dict[int, Callable[[], None]] = {}
        self._sessions: dict[Session, bool] = {}  # whether each waits for room to write
        #: Each is told whether the port is active, when that changes.
        self.port_watchers: set[Callable[[bool], None]] = set()
        self._running = True
        self._spare_descriptor = os.open(os.devnull, os.O_RDONLY)
        self._watch_sockets(run)
        self._tree = Tree(settings.sysfs, settings.device, self.device, self.netdev, run)
        self.guid = self._tree.guid
        identity = Identity(self._tree.index, settings.device, self.guid)
        self._netlink = RdmaNetlink(self.device, self.netdev, identity)

    def _watch_sockets(self, run: RunDirectory) -> None:
        wire = self._wire
        for sock in wire.data_sockets:
            self.watch(sock.fileno(), partial(wire.read, sock, self.device.receive_all, _PACKETS_PER_TURN))
        for sock in wire.pacing_sockets:
            self.watch(sock.fileno(), partial(wire.read_pacing, sock, self.device.receive_all))
        self.watch(self.netdev.events.fileno(), self._follow_netdev)
        verbs = run.listen(run.verbs_socket, socket.SOCK_STREAM)
        self.watch(verbs.fileno(), partial(self._accept, verbs, self._open_session))
        netlink = run.listen(run.netlink_socket, socket.SOCK_SEQPACKET)
        self.watch(netlink.fileno(), partial(self._accept, netlink, self._open_netlink))
        stock = run.listen(run.stock_socket, socket.SOCK_SEQPACKET)
        self.watch(stock.fileno(), partial(self._accept, stock, self._open_stock))
        self._signals = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self.watch(self._signals[0].fileno(), self.stop)
        signal.set_wakeup_fd(self._signals[1].fileno())
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)

    def watch(self, descriptor: int, handler: Callable[[], None]) -> None:
        """The handler may also be called for an earlier file that had the same number."""
        self._handlers[descriptor] = handler
        self._poller.register(descriptor, select.EPOLLIN)

    def unwatch(self, descriptor: int) -> None:
        del self._handlers[descriptor]
        self._poller.unregister(descriptor)

    # The loop

    def serve(self) -> None:
        due: float | None = _AT_ONCE
        while self._running:
            events = self._poller.poll(None if due is None else max(due - time.monotonic(), 0))
            now = self.device.now = self._wire.pacer.now = time.monotonic()
            if due and now >= due:
                # An answer that came while the daemon was off the CPU is not late.
                events = self._poller.poll(0)
            for descriptor, _ in events:
                if descriptor in self._handlers:
                    self._handlers[descriptor]()
            due = self._finish_turn(bool(events))

    def _finish_turn(self, had_events: bool) -> float | None:
        """Send what is ready, and return when the next turn is due if no event comes first."""
        counts = self.device.counters.values
        before = self.device.activity
        busy = self.device.work()
        self._wire.send_questions()
        self._write_sessions()
        self.memory.trim(counts["sent_bytes"] + counts["rcvd_bytes"])
        if had_events or self.device.activity != before:
            self._tree.counters_may_have_moved()
        now = time.monotonic()
        deadlines = (self._tree.renew(now), self.device.deadline(now), self._wire.pacer.deadline())
        return _AT_ONCE if busy else min((due for due in deadlines if due is not None), default=None)

    def _follow_netdev(self) -> None:
        states = self.netdev.read_events()
        if states is not None:
            for state in states:
                was_active = self.device.active
                self.device.set_link(state.up, state.carrier, state.mtu)
                for watcher in self.port_watchers if self.device.active != was_active else ():
                    watcher(self.device.active)
            self.device.set_gids(self.netdev.gids)
            self._tree.publish_counters(time.monotonic())
            self._tree.publish_link()

    # Clients

    def _accept(self, listener: socket.socket, start: Callable[[socket.socket], None]) -> None:
        try:
            connection, _ = listener.accept()
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                self._turn_away(listener)
            return
        connection.setblocking(False)
        start(connection)

    def _turn_away(self, listener: socket.socket) -> None:
        """With no descriptor left, use the spare one to hang up on a client that would keep the loop spinning."""
        os.close(self._spare_descriptor)
        with contextlib.suppress(OSError):
            listener.accept()[0].close()
        self._spare_descriptor = os.open(os.devnull, os.O_RDONLY)

    def _open_session(self, connection: socket.socket) -> None:
        session = Session(self, connection)
        self._sessions[session] = False
        self.watch(connection.fileno(), partial(self._read_session, session))

    def _read_session(self, session: Session) -> None:
        if not session.read():
            self._close_session(session)

    def _write_sessions(self) -> None:
        for session, was_waiting in list(self._sessions.items()):
            waiting = session.write()
            if waiting is None:
                self._close_session(session)
            elif waiting != was_waiting:
                self._sessions[session] = waiting
                self._poller.modify(session.connection, select.EPOLLIN | (select.EPOLLOUT if waiting else 0))

    def _close_session(self, session: Session) -> None:
        self.unwatch(session.connection.fileno())
        del self._sessions[session]
        session.close()

    def _open_stock(self, connection: socket.socket) -> None:
        try:
            # Imported late, because a zipapp is compiled on each run and most daemons never see a stock program.
            from .stock.service import Served
        except (ImportError, OSError):
            connection.close()
        else:
            Served(self, connection)

    @cached_property
    def switchboard(self) -> Switchboard:
        from .stock.cm.switchboard import Switchboard

        return Switchboard(self)

    def _open_netlink(self, connection: socket.socket) -> None:
        self.watch(connection.fileno(), partial(self._read_netlink, connection, Caller(connection)))

    def _read_netlink(self, connection: socket.socket, caller: Caller) -> None:
        try:
            request = connection.recv(_NETLINK_BYTES)
            # Netlink reads bypass the cache, so they count every packet that has arrived.
            self.drain()
            for reply in self._netlink.answer(request, caller.pid, caller.has(CAP_NET_ADMIN)):
                connection.send(reply)
        except OSError:
            request = b""
        if not request:
            self.unwatch(connection.fileno())
            connection.close()

    # What sessions ask for

    def drain(self) -> None:
        """Take in every packet that has reached the node."""
        self._wire.drain(self.device.receive_all)
        self.device.finish_receiving()

    def catch_up(self) -> None:
        """Bring the port and its files up to this moment, however long the daemon has been off the CPU."""
        self._follow_netdev()
        self.drain()
        self._tree.publish_counters(time.monotonic())

    def status(self) -> dict[str, object]:
        settings = self._settings._asdict()
        del settings["options"]
        for name, option in OPTIONS.items():
            settings[name] = self.device.driver.settings.get(name, option.default)
        return {"running": True, "pid": os.getpid(), "sha256": self._sha256, "settings": settings}

    def stop(self) -> None:
        self._running = False

    def inject(self, fault: str) -> None:
        self.drain()
        self.device.inject(fault)
        self.catch_up()

    def heal(self) -> None:
        self.drain()
        self.device.heal()
        self.catch_up()

    def configure(self, **settings: object) -> None:
        live = {name: option for name, option in self.device.driver.options.items() if option.live}
        if not live:
            others = profiles_with(LIVE_OPTIONS[0])
            raise OSError(errno.EOPNOTSUPP, f"{self._settings.profile} has no limiters to configure; {others} has")
        for name, value in settings.items():
            if name not in live or not live[name].allows(value):
                raise OSError(errno.EINVAL, f"{name} cannot be set to {value!r}")
        self.drain()
        self.device.driver.configure(settings)
