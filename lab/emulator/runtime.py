"""The run directory: one daemon's lock, sockets and log, and what is needed to tidy up after its death."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import socket
from typing import Container

from .errors import EmulatorError

_LONGEST_SOCKET_PATH = 107


def remove_device_folder(path: str) -> bool:
    """Remove an emulated device's folder, and never any other. Return whether the path is now free."""
    if os.path.isdir(os.path.join(path, "emulator")) and not os.path.islink(path):
        # It leaves its place all at once.
        hidden = os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.old")
        shutil.rmtree(hidden, ignore_errors=True)
        os.rename(path, hidden)
        shutil.rmtree(hidden, ignore_errors=True)
    return not os.path.lexists(path)


class RunDirectory:
    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self.verbs_socket = os.path.join(self.path, "verbs.sock")
        self.netlink_socket = os.path.join(self.path, "netlink.sock")
        self.stock_socket = os.path.join(self.path, "stock.sock")
        self.log = os.path.join(self.path, "emulator.log")
        self._device_link = os.path.join(self.path, "emulator.device")
        self._verbs_file_link = os.path.join(self.path, "emulator.uverbs")
        if len(os.fsencode(self.netlink_socket)) > _LONGEST_SOCKET_PATH:
            raise EmulatorError(f"{self.path} is too long a path to hold sockets: give a shorter --run-dir")

    def try_lock(self) -> bool:
        """Take the directory until this process ends, unless a daemon has it."""
        os.makedirs(self.path, exist_ok=True)
        self._lock = os.open(os.path.join(self.path, "emulator.lock"), os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            return False
        return True

    def next_device_index(self, taken: Container[int]) -> int:
        """As in the kernel, a device that is made again has a new index. The lock file keeps the last."""
        last = os.pread(self._lock, 9, 0)
        index = int(last) + 1 if last.isdigit() else 0
        while index in taken:
            index += 1
        os.pwrite(self._lock, b"%09d" % index, 0)
        return index

    def record_device(self, folder: str) -> None:
        os.symlink(folder, self._device_link)

    def make_verbs_file(self, path: str) -> None:
        """libibverbs lists a device only if its file exists. Where none can be made, all but stock programs work."""
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(path, self._verbs_file_link)
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666))
            os.chmod(path, 0o666)

    def listen(self, path: str, kind: int) -> socket.socket:
        """Open to every user, as uverbs and netlink are. Each call checks its caller."""
        listener = socket.socket(socket.AF_UNIX, kind)
        listener.bind(path)
        os.chmod(path, 0o666)
        listener.listen(128)
        listener.setblocking(False)
        return listener

    def tidy(self) -> None:
        """Remove what a daemon publishes. The caller holds the lock."""
        if os.path.islink(self._device_link):
            remove_device_folder(os.readlink(self._device_link))
        with contextlib.suppress(OSError):
            verbs_file = os.readlink(self._verbs_file_link)
            os.unlink(verbs_file)
            os.rmdir(os.path.dirname(verbs_file))
        sockets = (self.verbs_socket, self.netlink_socket, self.stock_socket)
        for path in (self._device_link, self._verbs_file_link, *sockets):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
