"""Record the frames on a node's port or on a link."""

from __future__ import annotations

import contextlib
import secrets
import time
from pathlib import Path

from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.support.files import require_writable

from .host import find_program
from .site import Site
from .topology import Target

DEFAULT_COUNT = 100_000
DEFAULT_SECONDS = 30.0
MAX_SECONDS = 86_400
_GRACE_SECONDS = 60


class Capture:
    """Is listening once it has been made. Leaving a `with` block stops it."""

    def __init__(self, site: Site, target: Target, path: Path, count: int, seconds: float) -> None:
        _check(path, count, seconds)
        self.path = path
        #: Both are known once it has ended. Frames are missed when they come faster than they can be written.
        self.frames = self.missed = 0
        self._seconds = seconds
        self._has_ended = False
        self._log = site.runtime / f"capture-{secrets.token_hex(4)}.log"
        self._stop_file = self._log.with_suffix(".stop")
        script = [find_program("python3"), "-IS", str(site.script("capture.py"))]
        arguments = [target.exits[0], path.absolute(), count, seconds, self._stop_file]
        self._job = site.fabric.spawn([*script, *map(str, arguments)], self._log, detach=False)
        self._wait_until_listening()

    def __enter__(self) -> Capture:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def wait(self) -> int:
        """Wait for either limit, and return the number of frames written."""
        if self._has_ended:
            return self.frames
        status = self._job.poll(self._seconds + _GRACE_SECONDS)
        self._job.close()
        self._has_ended = True
        last_line = self._log.read_text().strip().rpartition("\n")[2]
        self._log.unlink()
        self._stop_file.unlink(missing_ok=True)
        if status != 0:
            raise RdmacheckError(f"cannot capture to {self.path}: {last_line}")
        self.frames, self.missed = map(int, last_line.split())
        return self.frames

    def stop(self) -> int:
        """Write the frames that have crossed so far, and end."""
        if not self._has_ended:
            # If the lab has ended, waiting says so.
            with contextlib.suppress(FileNotFoundError):
                self._stop_file.touch()
        return self.wait()

    def _wait_until_listening(self) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS
        while not self._log.read_text().startswith("listening"):
            if self._job.poll(0.01) is not None:
                self.wait()
                return
            if time.monotonic() > deadline:
                self._job.close()
                raise RdmacheckError(f"the capture did not start within {_GRACE_SECONDS} s")


def _check(path: Path, count: int, seconds: float) -> None:
    if count < 1:
        raise InputError(f"a capture takes at least one frame, not {count}")
    if not 0 < seconds <= MAX_SECONDS:
        raise InputError(f"a capture lasts more than 0 and at most {MAX_SECONDS:,} seconds, not {seconds:g}")
    # The fabric writes the file, and its /dev/stdout is not the caller's.
    if path.parent in (Path("/dev"), Path("/dev/fd")) or (path.exists() and not path.is_file()):
        raise InputError(f"{path}: a capture goes to an ordinary file")
    require_writable(path)
    path.absolute().parent.mkdir(parents=True, exist_ok=True)
