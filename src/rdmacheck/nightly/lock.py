"""One nightly run at a time in a folder.

A playbook's tasks run in short-lived processes, so no kernel lock can span them. The lock file names its holder, and
`flock` guards only the moment in which that name is read and changed.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec

from rdmacheck.errors import RdmacheckError
from rdmacheck.support.owner import has_ended, owner_of

#: A holder on another machine or in another container cannot be asked, so its lock lapses before the next night.
LONGEST_HOLD_SECONDS = 20 * 3600
_POLL_SECONDS = 0.5
_GUARD_SECONDS = 30


class _Holder(msgspec.Struct):
    owner: str
    machine: str
    pid: int
    since: float

    @property
    def is_gone(self) -> bool:
        age = time.time() - self.since
        was_rebooted = self.machine == os.uname().nodename and age > time.clock_gettime(time.CLOCK_BOOTTIME)
        return has_ended(self.owner) or age > LONGEST_HOLD_SECONDS or (was_rebooted and not self._is_of_this_boot)

    @property
    def _is_of_this_boot(self) -> bool:
        """A clock that jumped forward must not pass for a reboot."""
        return self.owner.split()[:1] == owner_of(os.getpid()).split()[:1]


class Lock:
    def __init__(self, path: Path, pid: int) -> None:
        """`pid` is the process that lasts as long as the run."""
        self._path, self._pid, self._owner = path, pid, owner_of(pid)

    def acquire(self, wait: float) -> None:
        give_up = time.monotonic() + wait
        while holder := self._take():
            if time.monotonic() >= give_up:
                raise RdmacheckError(
                    f"another nightly run is using {self._path.parent}: process {holder.pid} on {holder.machine}, "
                    f"since {time.strftime('%Y-%m-%d %H:%M:%S UTC', time.gmtime(holder.since))}. Waited {wait:g} s "
                    f"(--wait, or rdmacheck_nightly_wait). If that process is gone, delete {self._path}."
                )
            time.sleep(_POLL_SECONDS)

    @property
    def is_held(self) -> bool:
        with self._guarded() as (_, holder):
            return holder is not None and holder.owner == self._owner

    def release(self) -> None:
        with self._guarded() as (file, holder):
            if holder and holder.owner == self._owner:
                file.truncate(0)

    def _take(self) -> _Holder | None:
        """Whoever is in the way, or None once the lock is ours."""
        with self._guarded() as (file, holder):
            if holder and holder.owner != self._owner and not holder.is_gone:
                return holder
            file.truncate(0)
            file.write(msgspec.json.encode(_Holder(self._owner, os.uname().nodename, self._pid, time.time())))
            return None

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[tuple[IO[bytes], _Holder | None]]:
        try:
            with self._path.open("a+b") as file:
                self._guard(file)
                file.seek(0)
                holder = None
                # Empty means free, and a part of a name was left by a writer that died.
                with contextlib.suppress(msgspec.DecodeError):
                    holder = msgspec.json.decode(file.read(2**16), type=_Holder)
                yield file, holder
        except OSError as error:
            raise RdmacheckError(f"{self._path}: cannot lock it: {error.strerror}") from error

    @staticmethod
    def _guard(file: IO[bytes]) -> None:
        give_up = time.monotonic() + _GUARD_SECONDS
        while True:
            try:
                return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > give_up:
                    raise
                time.sleep(0.01)
