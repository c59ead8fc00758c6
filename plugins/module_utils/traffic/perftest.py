"""Run one side of a perftest measurement: ib_write_bw for bandwidth, ib_send_lat for latency."""

from __future__ import annotations

import errno
import math
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from ..support.emulated import emulator_profile

_TOOLS = {"bandwidth": "ib_write_bw", "latency": "ib_send_lat"}
_RESULT_KEYS = {"bandwidth": "gbps", "latency": "latency_us"}
#: Becomes the tool, beside a watcher that kills both when our end of standard input closes, as it does if we die.
_TIED_TO_CALLER = 'exec 3<&0; (read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'
_WRAPPER = "with-rdma"
_TCP_LISTEN = "0A"
_COMPLAINT_LINES = 4


class PerftestError(OSError):
    """The tool is missing, failed or ran out of time. The text has its own complaint."""


class Path(NamedTuple):
    """The fields are perftest's options."""

    tclass: int = 0
    sl: int = 0
    pkey_index: int = 0

    def options(self) -> list[str]:
        return [f"--{name}={value}" for name, value in self._asdict().items() if value]


_DEFAULT_PATH = Path()


def available() -> bool:
    return all(shutil.which(tool) for tool in _TOOLS.values())


class Server:
    """The passive side. Once entered it listens on `tcp_port`, for one client and at most `timeout` seconds.

    `gid_index` is None on InfiniBand. `ipv6` is for a client that will connect to an IPv6 address.
    """

    def __init__(
        self,
        kind: str,
        device: str,
        port: int,
        gid_index: int | None,
        size: int,
        iterations: int,
        timeout: float = 120.0,
        ipv6: bool = False,
        path: Path = _DEFAULT_PATH,
        tcp_port: int = 0,
    ) -> None:
        self._command = _command(kind, device, port, gid_index, size, iterations, ipv6) + path.options()
        self._timeout = timeout
        self.tcp_port = tcp_port

    def __enter__(self) -> Server:
        self.tcp_port = self.tcp_port or _free_tcp_port()
        self._tool = _Tool([*self._command, f"--port={self.tcp_port}"], self._timeout)
        try:
            # A trial connection would use up the server, which accepts only one.
            while not _is_listening(self._tool.pid, self.tcp_port):
                if self._tool.has_ended(within=0.05):
                    raise self._tool.failure()
        except BaseException:
            self._tool.close()
            raise
        return self

    def __exit__(self, *_unused: object) -> None:
        self._tool.close()


def run_client(
    kind: str,
    device: str,
    port: int,
    gid_index: int | None,
    server_address: str,
    tcp_port: int,
    size: int,
    iterations: int,
    timeout: float = 120.0,
    path: Path = _DEFAULT_PATH,
) -> dict[str, float]:
    """Measure against a `Server` of the same kind, size and iterations: the mean, as `gbps` or `latency_us`."""
    command = _command(kind, device, port, gid_index, size, iterations, ipv6=":" in server_address)
    tool = _Tool([*command, *path.options(), f"--port={tcp_port}", "--", server_address], timeout)
    try:
        return {_RESULT_KEYS[kind]: tool.figure()}
    finally:
        tool.close()


def _command(kind: str, device: str, port: int, gid_index: int | None, size: int, count: int, ipv6: bool) -> list[str]:
    if kind not in _TOOLS:
        raise ValueError(f"the measurement is {kind!r}; it must be one of {', '.join(_TOOLS)}")
    if emulator_profile(device):
        _require_wrapper(device)
    if not shutil.which(_TOOLS[kind]):
        raise PerftestError(f"{_TOOLS[kind]} is not installed: install the perftest package")
    if ipv6 and not _takes_ipv6_addresses(_TOOLS[kind]):
        raise PerftestError(
            "this perftest cannot meet over IPv6: upgrade it to 23.07 or later, "
            "or set rdmacheck_management_address to an IPv4 address"
        )
    return [
        _TOOLS[kind],
        f"--ib-dev={device}",
        f"--ib-port={port}",
        f"--size={size}",
        f"--iters={count}",
        f"--output={kind}",
        "--CPU-freq",
        *(["--report_gbits"] if kind == "bandwidth" else []),
        *([] if gid_index is None else [f"--gid-index={gid_index}"]),
        *(["--ipv6-addr"] if ipv6 else []),
    ]


def _require_wrapper(device: str) -> None:
    """Where the lab's wrapper is installed, the tools' names lead through it."""
    if not shutil.which(_WRAPPER):
        raise OSError(errno.EOPNOTSUPP, f"{device} is emulated, and perftest can open it only through {_WRAPPER}")
    trial = subprocess.run([_WRAPPER, "true"], capture_output=True, text=True, timeout=60, check=False)
    if trial.returncode != 0:
        raise OSError(errno.EOPNOTSUPP, trial.stderr.strip())


def _takes_ipv6_addresses(tool: str) -> bool:
    usage = subprocess.run([tool, "--help"], capture_output=True, timeout=30, check=False)
    return b"--ipv6-addr" in usage.stdout


class _Tool:
    """A running tool, which is killed at its deadline, when it is closed, or when this process dies."""

    def __init__(self, command: list[str], timeout: float) -> None:
        self._name, self._timeout = command[0], timeout
        self._deadline = time.monotonic() + timeout
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _TIED_TO_CALLER, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            env={**os.environ, "LC_ALL": "C"},
        )
        self.pid = self._process.pid
        self._timer = threading.Timer(timeout, self._process.kill)
        self._timer.daemon = True
        self._timer.start()

    def has_ended(self, within: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(within)
        return self._process.returncode is not None

    def figure(self) -> float:
        if self.has_ended(within=self._timeout) and self._process.returncode == 0:
            for line in reversed(self._lines()):
                with suppress(ValueError):
                    # A failed calibration of the CPU's clock gives 0, inf or nan, and still exits with 0.
                    if 0 < float(line) < math.inf:
                        return float(line)
        raise self.failure()

    def failure(self) -> PerftestError:
        if self._process.returncode == 0:
            what = "gave no usable figure"
        elif time.monotonic() >= self._deadline:
            what = f"did not finish within {self._timeout:g} s"
        else:
            what = f"failed with status {self._process.returncode}"
        complaint = "; ".join(self._lines()[-_COMPLAINT_LINES:])
        return PerftestError(f"{self._name} {what}" + (f": {complaint}" if complaint else ""))

    def close(self) -> None:
        self._timer.cancel()
        self._process.kill()
        if self._process.stdin:
            self._process.stdin.close()
        self.has_ended(within=5)
        self._output.close()

    def _lines(self) -> list[str]:
        descriptor = self._output.fileno()
        tail = os.pread(descriptor, 4096, max(0, os.fstat(descriptor).st_size - 4096))
        return [line.strip() for line in tail.decode(errors="replace").splitlines() if line.strip(" \t-*")]


def _free_tcp_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def _is_listening(pid: int, tcp_port: int) -> bool:
    for table in ("tcp", "tcp6"):
        with suppress(OSError), open(f"/proc/{pid}/net/{table}", encoding="ascii") as file:
            for row in map(str.split, file):
                if row[3] == _TCP_LISTEN and row[1].endswith(f":{tcp_port:04X}"):
                    return True
    return False
