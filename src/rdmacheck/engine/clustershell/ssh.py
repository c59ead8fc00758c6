"""The ssh that reaches one node: its command line, its process, and what its complaints mean."""

import contextlib
import logging
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ClusterShell.Worker.Exec import ExecClient, ExecWorker

from rdmacheck.engine.fleet import NodeError, UnreachableError

#: They outrank the user's configuration. All else is the user's.
OPTIONS = (
    "-oBatchMode=yes",
    "-oStrictHostKeyChecking=yes",
    "-oRequestTTY=no",
    "-oRemoteCommand=none",
    "-oForwardAgent=no",
    "-oForwardX11=no",
    "-oClearAllForwardings=yes",
    "-oLogLevel=ERROR",
)
_EXIT_SECONDS = 1
_SSH_FAILED = 255
_NOT_FOUND = 127
_NAME_PYTHON = "name its Python with -e ansible_python_interpreter=PATH"
#: By what ssh prints. The first that matches applies.
_KEY_PROBLEMS = {
    "REVOKED HOST KEY": "its host key has been revoked",
    "IDENTIFICATION HAS CHANGED": "its host key has changed; if you know why, replace the key in known_hosts",
    "Host key verification failed": "its host key is not known; connect once with ssh to check the key and add it",
}

# It would print a warning for each ssh that ends before it has read its script. The reply says why it ended.
logging.getLogger("ClusterShell").addHandler(logging.NullHandler())


def ssh_command(host: str, remote_command: str, config: Path | None) -> list[str]:
    command = ["ssh", *OPTIONS]
    if config:
        command += ["-F", str(config)]
    return [*command, "--", host, remote_command]


def failure(status: int, complaints: Sequence[str], hint: str = _NAME_PYTHON) -> NodeError:
    """Why ssh ended before the node had answered."""
    for sign, problem in _KEY_PROBLEMS.items():
        if any(sign in line for line in complaints):
            return UnreachableError(f"Host key verification failed: {problem}")
    said = " ".join(" ".join(complaints[-2:]).split())[:500] or f"ssh ended with status {status}"
    if status == _SSH_FAILED:
        return UnreachableError(said)
    if status == _NOT_FOUND and "python" in said:
        return NodeError(f"{said}; {hint}")
    return NodeError(said)


class _SshClient(ExecClient):  # type: ignore[misc]
    def _build_cmd(self) -> tuple[list[str], None]:
        return self.command, None

    def _exec_nonblock(self, commandlist: list[str], shell: bool = False, env: None = None) -> subprocess.Popen[bytes]:
        """With no terminal, not even the ssh to a jump host can prompt, and Ctrl-C reaches only rdmacheck."""
        (stdin, to_ssh), (from_ssh, stdout), (complaints, stderr) = os.pipe(), os.pipe(), os.pipe()
        for ours in (to_ssh, from_ssh, complaints):
            os.set_blocking(ours, False)
        self.streams.set_writer(self.worker.SNAME_STDIN, to_ssh, retain=False)
        self.streams.set_reader(self.worker.SNAME_STDOUT, from_ssh)
        self.streams.set_reader(self.worker.SNAME_STDERR, complaints)
        try:
            return subprocess.Popen(commandlist, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True)
        finally:
            for theirs in (stdin, stdout, stderr):
                os.close(theirs)

    def _close(self, abort: bool, timeout: bool) -> None:
        """ClusterShell would kill ssh alone, and leave its control socket or a stuck ProxyCommand behind."""
        if abort and self.popen.poll() is None:
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                self._end()
        super()._close(abort, timeout)

    def _end(self) -> None:
        if self.worker.is_logged_in:
            self.popen.terminate()
            self.popen.wait(_EXIT_SECONDS)
        else:
            os.killpg(self.popen.pid, signal.SIGKILL)


class SshWorker(ExecWorker):  # type: ignore[misc]
    """Runs one `ssh_command`."""

    SHELL_CLASS = _SshClient
    #: From then on a ProxyCommand ends with its connection, which the user's ControlPersist may share with others.
    is_logged_in = False
