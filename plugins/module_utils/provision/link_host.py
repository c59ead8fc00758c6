"""What a host has and lacks for one of the kernel's devices, and the steps that change it. Looking changes nothing."""

from __future__ import annotations

import glob
import os
import shutil
import subprocess
from typing import Callable, NamedTuple

ROCE_PORT = 4791
_COMMAND_DEADLINE_S = 120
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PROVIDERS = ("usr/lib*/libibverbs/{}-rdmav*.so", "usr/lib/*/libibverbs/{}-rdmav*.so")
_FAMILIES = {"debian": "Debian", "ubuntu": "Debian", "rhel": "RedHat", "fedora": "RedHat", "centos": "RedHat"}
_ROUTE_UP, _ROUTE_REJECT = 0x1, 0x200


class LinkError(Exception):
    """The message says what is wrong and what to do."""


class Step(NamedTuple):
    description: str
    apply: Callable[[], object]


def take_steps(steps: list[Step], done: list[str], check_mode: bool) -> None:
    """Each is added to `done` as it ends, so that the caller knows what was changed before a LinkError."""
    for step in steps:
        if not check_mode:
            _take_step(step)
        done.append(step.description)


def _take_step(step: Step) -> None:
    if os.geteuid() != 0:
        raise LinkError(f"only root may {step.description}: set become: true")
    try:
        step.apply()
    except OSError as error:
        raise LinkError(f"cannot {step.description}: {error}") from None


class Host:
    """The files that describe a host, under `root`."""

    def __init__(self, root: str = "/", release: str | None = None) -> None:
        self._root = root
        self.release = release or os.uname().release

    def path(self, *parts: str) -> str:
        return os.path.join(self._root, *parts)

    def read(self, *parts: str) -> str:
        """The file's text, or nothing if it cannot be read."""
        try:
            with open(self.path(*parts), encoding="utf-8", errors="replace") as file:
                return file.read()
        except OSError:
            return ""

    def entries(self, *parts: str) -> list[str]:
        try:
            return sorted(os.listdir(self.path(*parts)))
        except OSError:
            return []

    def distributions(self) -> list[str]:
        """This distribution's id, then those of the ones that it is like."""
        fields = dict(line.partition("=")[::2] for line in self.read("etc/os-release").splitlines())
        return f"{fields.get('ID', '')} {fields.get('ID_LIKE', '')}".replace('"', "").replace("'", "").split()

    def family(self) -> str:
        return next((_FAMILIES[name] for name in self.distributions() if name in _FAMILIES), "other")

    def missing_programs(self, provider: str = "librxe") -> list[str]:
        missing = [name for name in ("modprobe", "rdma") if not shutil.which(name, path=self._program_path())]
        if not any(glob.glob(os.path.join(glob.escape(self._root), each.format(provider))) for each in _PROVIDERS):
            missing.append(provider)
        return missing

    def _program_path(self) -> str:
        return ":".join(self.path(folder.lstrip("/")) for folder in _SYSTEM_PATH.split(":"))

    def module_is_active(self, name: str) -> bool:
        builtin = self.read("lib/modules", self.release, "modules.builtin")
        return os.path.exists(self.path("sys/module", name, "initstate")) or f"/{name}.ko" in builtin

    def module_exists(self, name: str) -> bool:
        return self.module_is_active(name) or f"/{name}.ko" in self.read("lib/modules", self.release, "modules.dep")

    def remedy_for_missing_rxe(self) -> str:
        if "cloud" in self.release:
            return "Debian's cloud kernel leaves it out: install linux-image-amd64 (or -arm64) and boot that."
        if not self.entries("lib/modules", self.release):
            return f"/lib/modules/{self.release} is missing: reboot if the kernel was upgraded, or install its modules."
        if "ubuntu" in self.distributions():
            return f"Install linux-modules-extra-{self.release}."
        if self.family() == "RedHat":
            return (
                f"Install kernel-modules-{self.release} and kernel-modules-extra-{self.release}. "
                "If neither has it, boot a kernel built with CONFIG_RDMA_RXE."
            )
        return "Boot a kernel built with CONFIG_RDMA_RXE."

    def default_interface(self) -> str | None:
        """The interface of the best IPv4 default route, or else of the best IPv6 one."""
        ipv4 = [
            (int(route[6]), route[0], int(route[3], 16))
            for route in map(str.split, self.read("proc/net/route").splitlines()[1:])
            if route[1] == route[7] == "00000000"
        ]
        ipv6 = [
            (int(route[5], 16), route[9], int(route[8], 16))
            for route in map(str.split, self.read("proc/net/ipv6_route").splitlines())
            if route[1] == "00" and len(route) > 9
        ]
        for _unused, interface, flags in sorted(ipv4) + sorted(ipv6):
            if flags & (_ROUTE_UP | _ROUTE_REJECT) == _ROUTE_UP and interface not in ("lo", "*"):
                return interface
        return None

    def rxe_devices(self) -> dict[str, str]:
        """Each of the kernel's rxe devices, with its interface."""
        folder = "sys/class/infiniband"
        return {
            name: self.read(folder, name, "parent").strip()
            for name in self.entries(folder)
            if self.read(folder, name, "parent")
            and self.read(folder, name, "node_type").strip() == "1: CA"
            and not self.entries(folder, name, "emulator")
        }

    def roce_port_holder(self) -> str | None:
        """The process that listens on the RoCE port. The kernel's own socket belongs to none."""
        sockets = {
            f"socket:[{fields[9]}]"
            for table in ("udp", "udp6")
            for fields in map(str.split, self.read("proc/net", table).splitlines()[1:])
            if fields[1].endswith(f":{ROCE_PORT:04X}")
        }
        for pid in filter(str.isdigit, self.entries("proc") if sockets else []):
            for descriptor in self.entries("proc", pid, "fd"):
                if os.path.basename(os.path.realpath(self.path("proc", pid, "fd", descriptor))) in sockets:
                    return f"{self.read('proc', pid, 'comm').strip()} (pid {pid})"
        return None


def find_program(name: str) -> str | None:
    return shutil.which(name, path=_SYSTEM_PATH)


def run(*command: str, check: bool = True) -> str:
    """The command's output. Without `check`, a command that is missing or fails gives none."""
    try:
        done = subprocess.run(
            command,
            env={"PATH": _SYSTEM_PATH, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_COMMAND_DEADLINE_S,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        if check:
            raise LinkError(f"cannot run {command[0]}: {error}") from None
        return ""
    if done.returncode and check:
        raise LinkError(f"{' '.join(command)} failed: {done.stderr.strip() or done.stdout.strip()}")
    return "" if done.returncode else done.stdout


def write_file(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(f"{path}.new", "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fchmod(file.fileno(), 0o644)
        os.fsync(file.fileno())
    os.replace(f"{path}.new", path)


def command_step(description: str, *command: str) -> Step:
    return Step(description, lambda: run(*command))
