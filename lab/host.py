"""What a lab needs of the machine that it runs on, and what to tell the user when it is missing."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from rdmacheck.errors import RdmacheckError

_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_PACKAGES = {
    "ibportstate": "infiniband-diags",
    "ibsim": "ibsim-utils",
    "ip": "iproute2",
    "munged": "munge",
    "nft": "nftables",
    "nsenter": "util-linux",
    "python3": "python3",
    "setpriv": "util-linux",
    "setsid": "util-linux",
    "sinfo": "slurm-client",
    "slurmctld": "slurmctld",
    "slurmd": "slurmd",
    "srun": "slurm-client",
    "ssh": "openssh-client",
    "ssh-keygen": "openssh-client",
    "sshd": "openssh-server",
    "unshare": "util-linux",
}
_NAMESPACES = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
_AS_ORDINARY_USER = ["--user", "--map-current-user", "--keep-caps"]
# Settings under which only a holder of CAP_SYS_ADMIN may make a usable user namespace.
_RESTRICTIONS = {"kernel.apparmor_restrict_unprivileged_userns": "1", "kernel.unprivileged_userns_clone": "0"}
_SYSCTL_ROOT = Path("/proc/sys")
_PROBE_SECONDS = 120


def find_program(name: str) -> str:
    """The system's copy if it has one: a virtualenv's Python may be out of a node's sight."""
    path = shutil.which(name, path=_SYSTEM_PATH) or shutil.which(name)
    if path is None:
        package = _PACKAGES.get(name, name)
        raise RdmacheckError(f"the lab needs {name}, which is not installed; try: sudo apt-get install {package}")
    return path


def require_linux() -> None:
    if sys.platform != "linux":
        raise RdmacheckError("a lab is made of Linux namespaces; run it in a Linux virtual machine")
    for name in "ip", "ssh", "ssh-keygen", "python3", "setsid", "unshare":
        find_program(name)


def fabric_launcher(prefix: list[str] | None, progress: Callable[[str], None]) -> list[str]:
    """The command that starts its arguments in the background, as process 1 of new namespaces."""
    unshare = [find_program("unshare"), *_NAMESPACES]
    if prefix is None and os.geteuid() != 0:
        unshare += _AS_ORDINARY_USER
    prefix = prefix or []
    refusal = _probe([*prefix, *unshare])
    restriction = _restriction() if refusal and not prefix and os.geteuid() != 0 else None
    if restriction and shutil.which("sudo"):
        progress(f"{restriction} on this machine, so sudo will make the lab's user namespace")
        prefix = [*_sudo(), *with_right_to_unshare(os.getuid(), os.getgid())]
        refusal = _probe([*prefix, *unshare])
    if refusal:
        raise RdmacheckError(f"this machine cannot run a lab: {refusal}\n{_remedy(refusal, restriction)}")
    # sudo hangs up its terminal when it ends, which can be before setsid's child has left the session.
    return [*prefix, "nohup", find_program("setsid"), "--fork", *unshare]


def with_right_to_unshare(uid: int, gid: int) -> list[str]:
    """For root to run: be the user again, keeping CAP_SYS_ADMIN. Entering the user namespace gives that up."""
    identity = [f"--reuid={uid}", f"--regid={gid}", "--init-groups"]
    return [find_program("setpriv"), *identity, "--inh-caps=+sys_admin", "--ambient-caps=+sys_admin"]


def _sudo() -> list[str]:
    return ["sudo", "--"] if sys.stderr.isatty() else ["sudo", "--non-interactive", "--"]


def _probe(unshare: list[str]) -> str | None:
    """Why the namespaces, a bridge or a cable cannot be made; None if they can."""
    links = "link add probe type bridge\nlink add cable type veth peer name end\n"
    command = [*unshare, find_program("ip"), "-batch", "-"]
    try:
        done = subprocess.run(command, input=links, capture_output=True, text=True, timeout=_PROBE_SECONDS)
    except subprocess.TimeoutExpired:
        return f"{command[0]} did not answer in {_PROBE_SECONDS} s"
    if done.returncode == 0:
        return None
    return next(iter(done.stderr.strip().splitlines()), f"{command[0]} ended with status {done.returncode}")


def _sysctl(name: str) -> str | None:
    try:
        return (_SYSCTL_ROOT / name.replace(".", "/")).read_text().strip()
    except OSError:
        return None


def _restriction() -> str | None:
    return next((f"{name} is {value}" for name, value in _RESTRICTIONS.items() if _sysctl(name) == value), None)


def _remedy(refusal: str, restriction: str | None) -> str:
    if restriction:
        return (
            f"{restriction}, which keeps user namespaces from ordinary users. "
            "Run `sudo -v` and try again, or run the command as root."
        )
    if "Unknown device type" in refusal or "not supported" in refusal:
        return "The kernel lacks bridges or veth pairs. Try: sudo modprobe -a bridge veth"
    if "No space left" in refusal:
        return "A limit on namespaces is zero or used up. Run as root, or raise the sysctls user.max_*_namespaces."
    if os.geteuid() == 0:
        return "Making namespaces needs CAP_SYS_ADMIN and CAP_NET_ADMIN. In a container, run on its host or in a VM."
    return "Ordinary users may not make user namespaces here. Run the command as root, and outside any container."
