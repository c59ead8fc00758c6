"""Keep ibsim running on a node, and pass commands to its console.

simulator.py serve IBSIM ARGUMENT...    start it, and stay for as long as it runs
simulator.py tell                       run the commands on standard input, and print what ibsim says to them
"""

from __future__ import annotations

import contextlib
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

_ADDRESS = "\0rdmacheck-simulator"
_END_MARK = "# end of the commands"
_TIDY_SECONDS = 0.2
_PATIENCE_SECONDS = 300


class _Console:
    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def run(self, commands: str) -> str:
        """ibsim repeats a comment, with no end of line, which shows that it has done all that came before."""
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        self.process.stdin.write("\n".join([*commands.splitlines(), _END_MARK, ""]).encode())
        self.process.stdin.flush()
        said = ""
        while _END_MARK not in said:
            chunk = os.read(self.process.stdout.fileno(), 65536)
            if not chunk:
                sys.exit("ibsim has ended")
            said += chunk.decode(errors="replace")
        return said.partition(_END_MARK)[0].replace("sim> ", "")

    def drop_dead_clients(self) -> None:
        """ibsim has room for ten, and keeps the place of one that was killed or left without a word."""
        clients = re.findall(r"Client (\d+): pid (\d+)", self.run("Attached"))
        sockets = Path("/proc/net/unix").read_text(errors="replace") if clients else ""
        for number, pid in clients:
            if f"@sim:in{pid}@" not in sockets:
                self.run(f"X {number}")


def _serve(command: list[str]) -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(_ADDRESS)
    listener.listen()
    listener.settimeout(_TIDY_SECONDS)
    console = _Console(command)
    while True:
        console.drop_dead_clients()
        with contextlib.suppress(OSError), listener.accept()[0] as caller:
            caller.settimeout(_PATIENCE_SECONDS)
            caller.sendall(console.run(caller.makefile().read()).encode() + b"\0")


def _tell() -> None:
    deadline = time.monotonic() + 30
    with socket.socket(socket.AF_UNIX) as line:
        while line.connect_ex(_ADDRESS):
            if time.monotonic() > deadline:
                sys.exit("ibsim is not running")
            time.sleep(0.05)
        line.settimeout(_PATIENCE_SECONDS)
        line.sendall(sys.stdin.buffer.read())
        line.shutdown(socket.SHUT_WR)
        try:
            answer = line.makefile("rb").read()
        except ConnectionError:
            answer = b""
    if not answer.endswith(b"\0"):
        sys.exit("ibsim has ended")
    sys.stdout.buffer.write(answer[:-1])


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        _serve(sys.argv[2:])
    else:
        _tell()
