"""Make a node or a switch. Runs in the fabric.

machine.py boot CONFIG    as process 1 of new mount, PID, UTS and IPC namespaces: become a whole node
machine.py wire CONFIG    connect the network namespace that is open on standard input
machine.py switch CONFIG  make and connect a network namespace, and stay to keep it alive
machine.py head CONFIG COMMAND...    also from outside: run a command on the fabric's network, with some files replaced
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import socket
import struct
import subprocess
import sys
from typing import Any

_CLONE_NEWNS, _CLONE_NEWUTS, _CLONE_NEWUSER, _CLONE_NEWNET = 0x20000, 0x4000000, 0x10000000, 0x40000000
_MS_REC, _MS_PRIVATE = 0x4000, 0x40000
_MS_RDONLY, _MS_NOSUID, _MS_NODEV, _MS_NOEXEC, _MS_BIND, _MS_MOVE = 1, 2, 4, 8, 0x1000, 0x2000
_SYS_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1
_PR_CAPBSET_DROP, _PR_CAP_AMBIENT, _PR_CAP_AMBIENT_LOWER = 24, 47, 3
# Those of an ordinary container without MKNOD and SETFCAP, plus NET_ADMIN, IPC_LOCK, SYS_PTRACE and SYS_NICE.
# Without SYS_ADMIN a node cannot undo its mounts.
_KEPT_CAPABILITIES = {0, 1, 3, 4, 5, 6, 7, 8, 10, 12, 13, 14, 18, 19, 23, 29}
_PRIVATE_FOLDERS = {"/tmp": "1777", "/var/tmp": "1777", "/var/opt": "755"}
_STAGE = "/run/.lab"

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, what: str) -> None:
    if result != 0:
        sys.exit(f"{what}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    arguments = source.encode(), target.encode(), kind.encode(), ctypes.c_ulong(flags), options.encode()
    _check(_libc.mount(*arguments), f"mount {source} on {target}")


def _bind(source: str, target: str) -> None:
    _mount(source, target, flags=_MS_BIND)


def _tmpfs(target: str, mode: str = "755") -> None:
    _mount("tmpfs", target, "tmpfs", _MS_NOSUID, f"mode={mode}")


def _make_read_only(path: str, flags: int = 0) -> None:
    attributes = struct.pack("4Q", _MOUNT_ATTR_RDONLY, 0, 0, 0)
    number, size = ctypes.c_long(_SYS_MOUNT_SETATTR), ctypes.c_size_t(len(attributes))
    result = _libc.syscall(number, _AT_FDCWD, path.encode(), flags, attributes, size)
    _check(result, f"make {path} read-only (needs Linux 5.12 or later)")


def _write(path: str, text: str) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)


def _enter_network(namespace: int) -> None:
    _check(_libc.setns(namespace, _CLONE_NEWNET), "enter a network namespace")


def _open_own_network() -> int:
    return os.open("/proc/self/ns/net", os.O_RDONLY)


def _wire(config: dict[str, Any], node_network: int) -> None:
    """Starts in the fabric's network namespace and ends in the node's."""
    cables = config["cables"].replace("NAMESPACE", "/proc/self/fd/" + str(node_network))
    subprocess.run(["ip", "-batch", "-"], input=cables, text=True, check=True, pass_fds=[node_network])
    _enter_network(node_network)
    for name, value in config["sysctls"].items():
        _write(f"/proc/sys/{name}", value)
    subprocess.run(["ip", "-batch", "-"], input=config["interfaces"], text=True, check=True)
    for family, rules in config["rules"].items():
        subprocess.run(["ip", family, "-batch", "-"], input=rules, text=True, check=True)


def _make_network(config: dict[str, Any]) -> None:
    fabric_network = _open_own_network()
    _check(_libc.unshare(_CLONE_NEWNET), "make a network namespace")
    new_network = _open_own_network()
    _enter_network(fabric_network)
    _wire(config, new_network)


def _mount_dev() -> None:
    dev = f"{_STAGE}/dev"
    os.mkdir(dev)
    _tmpfs(dev)
    for name in "null", "zero", "full", "random", "urandom", "tty":
        _write(f"{dev}/{name}", "")
        _bind(f"/dev/{name}", f"{dev}/{name}")
    links = {"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}
    for name, target in links.items():
        os.symlink(target, f"{dev}/{name}")
    os.mkdir(f"{dev}/pts")
    os.mkdir(f"{dev}/shm")
    _tmpfs(f"{dev}/shm", "1777")
    _mount("devpts", f"{dev}/pts", "devpts", _MS_NOSUID, "newinstance,ptmxmode=0666")
    _mount(dev, "/dev", flags=_MS_MOVE)


def _mount_sys() -> None:
    """The node's own network devices, none of the host's RDMA devices, and room for an emulated one."""
    classes = f"{_STAGE}/class"
    _mount("sysfs", "/sys", "sysfs", _MS_RDONLY | _MS_NOSUID | _MS_NODEV | _MS_NOEXEC)
    os.mkdir(classes)
    _tmpfs(classes)
    os.mkdir(f"{classes}/infiniband")
    for name in "net", "block", "dmi", "misc", "tty":
        if os.path.isdir(f"/sys/class/{name}"):
            os.mkdir(f"{classes}/{name}")
            _bind(f"/sys/class/{name}", f"{classes}/{name}")
    _mount(classes, "/sys/class", flags=_MS_MOVE)


def _mount_proc() -> None:
    """Of the kernel's settings, only those of the node's own network can be changed."""
    _mount("proc", "/proc", "proc", _MS_NOSUID | _MS_NODEV | _MS_NOEXEC)
    shared = [path for path in ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus") if os.path.exists(path)]
    for path in [*shared, "/proc/sys/net"]:
        _bind(path, path)
    for path in shared:
        _make_read_only(path)


def _mount_files(config: dict[str, Any]) -> None:
    for folder in config["folders"]:
        _tmpfs(folder)
    for path, text in config["files"].items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        _write(path, text)
        os.chmod(path, 0o600)
    for name, text in config["etc"].items():
        if os.path.exists(f"/etc/{name}"):
            _write(f"{_STAGE}/{name}", text)
            _bind(f"{_STAGE}/{name}", f"/etc/{name}")


def _drop_capabilities() -> None:
    # Numbers that this kernel does not know are refused, which does no harm.
    zero = ctypes.c_ulong(0)
    for capability in map(ctypes.c_ulong, set(range(64)) - _KEPT_CAPABILITIES):
        _libc.prctl(_PR_CAPBSET_DROP, capability, zero, zero, zero)
        _libc.prctl(_PR_CAP_AMBIENT, ctypes.c_ulong(_PR_CAP_AMBIENT_LOWER), capability, zero, zero)


def _boot(config: dict[str, Any]) -> None:
    _mount("proc", "/proc", "proc", _MS_NOSUID | _MS_NODEV | _MS_NOEXEC)
    _make_network(config)
    socket.sethostname(config["name"])
    _make_read_only("/", _AT_RECURSIVE)
    _tmpfs("/run")
    for folder in _STAGE, "/run/sshd":
        os.mkdir(folder)
    for folder, mode in _PRIVATE_FOLDERS.items():
        _tmpfs(folder, mode)
    _mount_dev()
    _mount_sys()
    _mount_proc()
    _mount_files(config)
    subprocess.run(config["prepare"], check=True)
    _drop_capabilities()
    _restore_signals()
    os.execve(config["command"][0], config["command"], {})


def _restore_signals() -> None:
    """Python ignores these, and every command would inherit that."""
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)


def _enter_fabric(control: str) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as supervisor:
        supervisor.connect(control)
        pid = struct.unpack("3i", supervisor.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        users, network = (os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net"))
    if os.fstat(users).st_ino != os.stat("/proc/self/ns/user").st_ino:
        _check(_libc.setns(users, _CLONE_NEWUSER), "enter the lab's user namespace")
    _enter_network(network)


def _be_head(config: dict[str, Any], command: tuple[str, ...]) -> None:
    _enter_fabric(config["control"])
    _check(_libc.unshare(_CLONE_NEWNS | _CLONE_NEWUTS), "make the head's namespaces")
    _mount("none", "/", flags=_MS_REC | _MS_PRIVATE)
    for target, source in config["mounts"].items():
        _bind(source, target)
    socket.sethostname(config["name"])
    _restore_signals()
    # They would speak of a job or a cluster that this machine really has.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SLURM_")}
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


def _be_switch(config: dict[str, Any]) -> None:
    _make_network(config)
    # A mount would keep the namespace too, but every node would find it in its own table of mounts.
    os.symlink(f"/proc/{os.getpid()}/ns/net", config["handle"])
    os.execvp("sleep", ["sleep", "infinity"])


def _main(mode: str, config_path: str, *command: str) -> None:
    with open(config_path, encoding="utf-8") as file:
        config = json.load(file)
    if mode == "boot":
        _boot(config)
    elif mode == "switch":
        _be_switch(config)
    elif mode == "head":
        _be_head(config, command)
    else:
        _wire(config, os.dup(0))


if __name__ == "__main__":
    _main(*sys.argv[1:])
