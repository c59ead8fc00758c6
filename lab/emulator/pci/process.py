"""Start QEMU with the card plugged in, and be the card until QEMU ends."""

from __future__ import annotations

import argparse
import contextlib
import json
import select
import socket
import subprocess
import sys
import time
from typing import Callable, Sequence

from .. import protocol
from ..errors import EmulatorError, describe
from ..runtime import RunDirectory
from .cable import Cable, open_tap
from .erdma.adapter import Adapter
from .function import Function
from .proxy import Proxy
from .ram import Ram

_AT_ONCE = 0.0
_RETRY_SECONDS = 0.01
_CALLER_SECONDS = 2
_EXIT_SECONDS = 30


class _Loop:
    def __init__(self, adapter: Adapter, cable: Cable, proxy: Proxy, listener: socket.socket) -> None:
        self._adapter, self._proxy, self._listener = adapter, proxy, listener
        # Packets come first, so that the statistics count all that arrived before they were asked for.
        self._handlers: dict[int, Callable[[], None]] = {
            cable.bridge: lambda: cable.carry_from_bridge(adapter.core),
            cable.guest: cable.carry_from_guest,
            proxy.connection.fileno(): proxy.serve_one,
            proxy.qtest.fileno(): proxy.discard_replies,
            listener.fileno(): self._answer_call,
        }

    def serve(self) -> None:
        due: float | None = None
        while True:
            ready = self._wait(None if due is None else max(due - time.monotonic(), 0))
            now = self._adapter.core.now = time.monotonic()
            if due and now >= due:
                # An answer that came while this process was off the CPU is not late.
                ready = self._wait(0)
            for descriptor, handler in self._handlers.items():
                if descriptor in ready:
                    handler()
            due = self._finish_turn()

    def _wait(self, seconds: float | None) -> list[int]:
        return select.select(list(self._handlers), [], [], seconds)[0]

    def _finish_turn(self) -> float | None:
        core = self._adapter.core
        is_busy = core.work()
        now = time.monotonic()
        deadlines = (core.deadline(now), now + _RETRY_SECONDS if self._proxy.send_interrupts() else None)
        return _AT_ONCE if is_busy else min((due for due in deadlines if due is not None), default=None)

    def _answer_call(self) -> None:
        """One call a connection, as `control.call` makes it. A caller that breaks off gets no answer."""
        with contextlib.suppress(OSError, ValueError, LookupError), self._listener.accept()[0] as caller:
            caller.settimeout(_CALLER_SECONDS)
            call = json.loads(caller.recv(protocol.LARGEST_FRAME)[protocol.FRAME.size :])
            core = self._adapter.core
            methods: dict[str, Callable[[], None]] = {"inject": lambda: core.inject(call["fault"]), "heal": core.heal}
            try:
                methods[call["method"]]()
                reply: dict[str, object] = {"result": None}
            except OSError as error:
                reply = {"errno": error.errno, "message": describe(error)}
            caller.sendall(protocol.frame(protocol.REPLY, json.dumps(reply).encode()))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rdmacheck-emulator pci", description=__doc__)
    parser.add_argument("--tap", required=True, help="the port on the bridge, and the id of the guest's netdev")
    parser.add_argument("--mac", required=True, type=lambda text: bytes.fromhex(text.replace(":", "")))
    parser.add_argument("--mtu", required=True, type=int, help="that of the guest's interface when it boots")
    parser.add_argument("--slot", required=True, help="where the card goes on the guest's PCI bus")
    parser.add_argument("--run-dir", required=True, help="an empty folder for the socket that takes faults")
    parser.add_argument("qemu", nargs="+", help="QEMU's command, with memory that can be shared")
    return parser


def _run(arguments: argparse.Namespace) -> int:
    proxy, qtest, frames = socket.socketpair(), socket.socketpair(), socket.socketpair(type=socket.SOCK_DGRAM)
    ram, cable = Ram(), Cable(open_tap(arguments.tap), frames[0].fileno(), arguments.mac)
    adapter, run = Adapter(ram, cable, arguments.mtu), RunDirectory(arguments.run_dir)
    listener = run.listen(run.verbs_socket, socket.SOCK_STREAM)
    loop = _Loop(adapter, cable, Proxy(proxy[0], qtest[0], Function(adapter), ram), listener)
    qemu_ends = (proxy[1], qtest[1], frames[1])
    plugs = (
        f"-device x-pci-proxy-dev,id=card,addr={arguments.slot},fd={proxy[1].fileno()} "
        f"-chardev socket,id=qtest,fd={qtest[1].fileno()} -qtest chardev:qtest -qtest-log none "
        f"-netdev socket,id={arguments.tap},fd={frames[1].fileno()}"
    )
    with subprocess.Popen([*arguments.qemu, *plugs.split()], pass_fds=[end.fileno() for end in qemu_ends]) as qemu:
        try:
            for end in qemu_ends:
                end.close()
            with contextlib.suppress(EOFError, ConnectionError):
                loop.serve()
            return qemu.wait(_EXIT_SECONDS)
        finally:
            qemu.kill()


def main(argv: Sequence[str]) -> int:
    try:
        return _run(_parser().parse_args(argv))
    except (EmulatorError, OSError) as error:
        print(f"rdmacheck-emulator: {describe(error)}", file=sys.stderr)
    except subprocess.TimeoutExpired:
        print("rdmacheck-emulator: QEMU let go of the card and did not end", file=sys.stderr)
    return 1
