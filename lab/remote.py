"""Run a command on a node of a lab, through ssh."""

from __future__ import annotations

import shlex
import subprocess
from collections.abc import Sequence

from rdmacheck.errors import RdmacheckError

from .host import find_program
from .site import SSH_CONFIG, Site

SSH_FAILED = 255


def ssh_command(site: Site, node: str, *options: str) -> list[str]:
    return [find_program("ssh"), "-F", str(site.directory / SSH_CONFIG), *options, "--", node]


def run(
    site: Site, node: str, argv: Sequence[str] | str, *, input: str = "", timeout: float = 120, check: bool = True
) -> subprocess.CompletedProcess[str]:
    command = argv if isinstance(argv, str) else shlex.join(map(str, argv))
    ssh = [*ssh_command(site, node), command]
    try:
        done = subprocess.run(ssh, input=input, capture_output=True, text=True, errors="replace", timeout=timeout)
    except subprocess.TimeoutExpired as error:
        raise RdmacheckError(f"{node}: `{command[:200]}` did not end within {timeout:g} s") from error
    if check and done.returncode != 0:
        complaint = done.stderr.strip() or done.stdout.strip()
        raise RdmacheckError(f"{node}: `{command[:200]}` ended with status {done.returncode}: {complaint}")
    return done
