"""Temporary folders that do not outlast their program, even if it is killed."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

_REMOVE = ("rm", "-rf", "--")
# Its input ends when the last process that uses the folder does.
_HEIR = ("/bin/sh", "-c", 'read line; exec "$@"', "rdmacheck-heir")

_lifelines: list[int] = []


def lifelines() -> tuple[int, ...]:
    """The descriptors to pass to a child that writes into such folders, so that they last as long as it does."""
    return tuple(_lifelines)


@contextlib.contextmanager
def scratch_folder(prefix: str = "rdmacheck-", if_killed: Sequence[str] = _REMOVE) -> Iterator[Path]:
    """`if_killed` is a command that then gets the folder as its last argument, and must remove it."""
    with contextlib.ExitStack() as stack:
        folder = tempfile.TemporaryDirectory(prefix=prefix)
        heirs_end, lifeline = os.pipe()
        stack.callback(os.close, lifeline)
        command = [*_HEIR, *if_killed, folder.name]
        heir = subprocess.Popen(command, stdin=heirs_end, stdout=subprocess.DEVNULL, start_new_session=True)
        os.close(heirs_end)
        stack.callback(heir.wait)
        stack.callback(heir.kill)
        _lifelines.append(lifeline)
        stack.callback(_lifelines.remove, lifeline)
        yield Path(stack.enter_context(folder))
