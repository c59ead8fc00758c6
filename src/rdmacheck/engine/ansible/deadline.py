"""A deadline for one host's task. Ansible's own task timeout leaves the stuck ssh process running."""

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path


class Expired(BaseException):
    """Not an Exception, so that Ansible's retries and error handlers let it through."""


def _expire(*_: object) -> None:
    raise Expired


def _end_children() -> None:
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            if stat.read_bytes().rpartition(b")")[2].split()[1] == str(os.getpid()).encode():
                # SIGTERM, because ssh then ends its ProxyCommand too.
                os.kill(int(stat.parent.name), signal.SIGTERM)


@contextlib.contextmanager
def worker_deadline(seconds: float | None) -> Iterator[None]:
    """Raise TimeoutError when the time is up, and end this process's children. Only for an Ansible worker."""
    if seconds is None:
        yield
        return
    previous_handler = signal.signal(signal.SIGALRM, _expire)
    previous_timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except Expired:
        _end_children()
        raise TimeoutError(f"no answer within {seconds:g} s") from None
    finally:
        signal.signal(signal.SIGALRM, previous_handler)
        signal.setitimer(signal.ITIMER_REAL, *previous_timer)
