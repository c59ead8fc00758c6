"""Run a function in a process that neither holds up this one's exit nor dies with it."""

from __future__ import annotations

import gc
import os
from contextlib import suppress

from .light_typing import Callable


def run_detached(function: Callable[[], object], keep_descriptor: int) -> None:
    """Return at once. The process keeps one file descriptor, and whatever the function raises is lost."""
    child = os.fork()
    if child:
        with suppress(ChildProcessError):  # the caller ignores SIGCHLD
            os.waitpid(child, 0)
        return
    try:
        os.setsid()
        if not os.fork():
            # A collected file object would close a number that has been reused.
            gc.disable()
            # Whoever waits for our output, or for one of our sockets to close, must not wait for this process.
            for name in os.listdir("/proc/self/fd"):
                if int(name) != keep_descriptor:
                    with suppress(OSError):
                        os.close(int(name))
            function()
    finally:
        os._exit(0)
