"""The ssh that reaches one node: its command line, its process, and what its complaints mean."""

import contextlib
import os
import signal
from collections.abc import Sequence
from pathlib import Path

from ClusterShell.Worker.Exec import ExecClient, ExecWorker

from rdmacheck.engine.fleet import NodeError, UnreachableError

#: They outrank the user's configuration. All else is the user's.
_OPTIONS = (
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "RequestTTY=no",
    "RemoteCommand=none",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
    "LogLevel=ERROR",
)
_SSH_FAILED = 255
_NOT_FOUND = 127
#: By what ssh prints. The first that matches applies.
_KEY_PROBLEMS = {
    "REVOKED HOST KEY": "its host key has been revoked",
    "IDENTIFICATION HAS CHANGED": "its host key has changed; if you know why, replace the key in known_hosts",
    "Host key verification failed": "its host key is not known; connect once with ssh to check the key and add it",
}


def ssh_command(host: str, remote_command: str, config: Path | None) -> list[str]:
    # With no terminal, not even the ssh to a jump host can prompt, and Ctrl-C reaches only rdmacheck.
    command = ["setsid", "ssh", *(f"-o{option}" for option in _OPTIONS)]
    if config:
        command += ["-F", str(config)]
    return [*command, "--", host, remote_command]


def failure(status: int, complaints: Sequence[str]) -> NodeError:
    """Why ssh ended before the node had answered."""
    for sign, problem in _KEY_PROBLEMS.items():
        if any(sign in line for line in complaints):
            return UnreachableError(f"Host key verification failed: {problem}")
    said = " ".join(" ".join(complaints[-2:]).split())[:500] or f"ssh ended with status {status}"
    if status == _SSH_FAILED:
        return UnreachableError(said)
    if status == _NOT_FOUND and "python" in said:
        return NodeError(f"{said}; name its Python with -e ansible_python_interpreter=PATH")
    return NodeError(said)


class _SshClient(ExecClient):  # type: ignore[misc]
    def _build_cmd(self) -> tuple[list[str], None]:
        return self.command, None

    def _close(self, abort: bool, timeout: bool) -> None:
        """ClusterShell kills only ssh, which would leave a stuck ProxyCommand running."""
        if abort and not self.worker.is_logged_in and self.popen.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGKILL)
        super()._close(abort, timeout)


class SshWorker(ExecWorker):  # type: ignore[misc]
    """Runs one `ssh_command`."""

    SHELL_CLASS = _SshClient
    #: From then on a ProxyCommand ends with its connection, which the user's ControlPersist may share with others.
    is_logged_in = False
