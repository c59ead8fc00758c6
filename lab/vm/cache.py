"""The per-user cache of guest images and kernels. An entry is a folder that is either whole or absent."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from rdmacheck.errors import RdmacheckError

_LOCK_DEADLINE_S = 3600


def cache_dir() -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "")
    return (Path(base) if os.path.isabs(base) else Path.home() / ".cache") / "rdmacheck" / "vm"


@contextlib.contextmanager
def locked(name: str) -> Iterator[None]:
    """Hold the cache's lock of this name. The kernel releases it if the holder dies."""
    try:
        cache_dir().mkdir(parents=True, exist_ok=True)
        lock = (cache_dir() / f".{name}.lock").open("w")
    except OSError as error:
        raise RdmacheckError(
            f"cannot write to the cache {cache_dir()}: {error.strerror}. Set XDG_CACHE_HOME to a writable folder."
        ) from error
    with lock:
        deadline = time.monotonic() + _LOCK_DEADLINE_S
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise RdmacheckError(f"another process has held {lock.name} for an hour; end it and try again.")
            time.sleep(0.2)
        yield


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """Return the entry, first calling `build` to fill an empty folder if there is none."""
    entry = cache_dir() / name
    if entry.is_dir():
        return entry
    with locked(name):
        if not entry.is_dir():
            unfinished = cache_dir() / f".{name}.building"
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            try:
                build(unfinished)
                unfinished.rename(entry)
            finally:
                shutil.rmtree(unfinished, ignore_errors=True)
    return entry
