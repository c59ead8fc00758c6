"""Find and run the host programs that build a guest."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

from rdmacheck.errors import RdmacheckError

_PACKAGES = {
    "apt-cache": "apt",
    "apt-get": "apt",
    "depmod": "kmod",
    "dpkg-deb": "dpkg",
    "mke2fs": "e2fsprogs",
    "modinfo": "kmod",
    "unshare": "util-linux",
    "qemu-system-x86_64": "qemu-system-x86",
}
_DEADLINE_S = 1800
_GRACE_S = 30


def _search_path() -> str:
    # An ordinary user's PATH on Debian lacks the sbin folders, where mke2fs and depmod live.
    return os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])


def find_tool(name: str) -> str:
    path = shutil.which(name, path=_search_path())
    if path is None:
        package = _PACKAGES.get(name, name)
        raise RdmacheckError(f"the VM lab needs {name}. On Debian or Ubuntu: sudo apt-get install {package}")
    return path


def run_tool(name: str, *arguments: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Return the program's output, or raise with the end of its error output."""
    with subprocess.Popen(
        [find_tool(name), *arguments],
        cwd=cwd,
        env={**os.environ, "PATH": _search_path(), "LC_ALL": "C", **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=_DEADLINE_S)
        except subprocess.TimeoutExpired:
            raise RdmacheckError(f"{name} did not finish in {_DEADLINE_S // 60} minutes.") from None
        finally:
            _end(process)
    if process.returncode != 0:
        tail = "\n".join((errors.strip() or output.strip()).splitlines()[-12:])
        raise RdmacheckError(f"{name} failed with status {process.returncode}:\n{tail}")
    return output


def _end(process: subprocess.Popen[str]) -> None:
    """Ask first, because mmdebstrap has mounts to undo."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=_GRACE_S)


def make_disk(folder: Path, image: Path, size_mib: int, *wrapper: str | Path) -> None:
    """Write a sparse ext4 image that holds the folder. `wrapper` is a command that mke2fs runs under."""
    # A guest never outlives its QEMU, so a journal would only cost time.
    command = [*wrapper, "mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", folder, image, f"{size_mib}M"]
    run_tool(str(command[0]), *command[1:])
