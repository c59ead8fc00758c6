"""Find a lab's processes from outside, without asking the lab."""

import contextlib
import json
import os
from pathlib import Path


def runtime_of(directory):
    return Path(f"/tmp/rdmacheck-lab-{json.loads((directory / 'lab.json').read_text())['rdmacheck_lab']}")


def _each_process(read):
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            yield int(folder.name), read(folder)


def mentioning(text):
    """Command lines by process id. The supervisor, the nodes' parents, relays and ssh masters name the runtime."""
    lines = _each_process(lambda folder: (folder / "cmdline").read_text(errors="replace"))
    return {pid: line for pid, line in lines if str(text) in line}


def supervisor_of(runtime):
    (pid,) = (
        pid for pid, line in mentioning(runtime / "supervisor.py").items() if "unshare" not in line.split("\0")[0]
    )
    return pid


def in_network(namespace):
    """The processes in a network namespace, which is named as /proc/self/ns/net reads inside it."""
    return [pid for pid, name in _each_process(lambda folder: os.readlink(folder / "ns/net")) if name == namespace]


@contextlib.contextmanager
def pinned(namespaces):
    """Keep the network namespaces' names from going to another test's lab once their processes have ended."""
    with contextlib.ExitStack() as pins:
        for namespace in namespaces:
            for pid in in_network(namespace):
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    pins.enter_context(open(f"/proc/{pid}/ns/net", "rb"))
        yield
