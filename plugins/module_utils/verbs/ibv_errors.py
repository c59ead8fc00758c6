"""Turn libibverbs' ways of failing into a `VerbsError` that says what to do."""

from __future__ import annotations

import ctypes
import errno
import os
import resource

from .interface import VerbsError


def failure(code: int, doing: str) -> VerbsError:
    code = code or errno.EIO
    return VerbsError(code, f"cannot {doing}: {os.strerror(code)}")


def check(result: int, doing: str) -> None:
    """Providers return an errno, its negative, or -1 with `errno` set."""
    if result:
        raise failure(ctypes.get_errno() if result == -1 else abs(result), doing)


def created(pointer: int | None, doing: str) -> int:
    if not pointer:
        raise failure(ctypes.get_errno(), doing)
    return pointer


def pinned(pointer: int | None, doing: str) -> int:
    """As `created`, for what the kernel counts against the limit on locked memory."""
    code = ctypes.get_errno()
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if not pointer and code in (errno.ENOMEM, errno.EPERM) and limit != resource.RLIM_INFINITY:
        raise VerbsError(
            code,
            f"cannot {doing}: {os.strerror(code)}; locked memory is limited to {limit // 1024} KiB, "
            "so raise memlock (ulimit -l, /etc/security/limits.conf) or run as root",
        )
    return created(pointer, doing)


def not_opened(name: str, code: int) -> VerbsError:
    if code in (errno.EACCES, errno.EPERM):
        return VerbsError(code, f"no permission to open {name}: this user needs to write /dev/infiniband/uverbs*")
    return failure(code, f"open {name}")


def not_listed(name: str, root: str = "/sys") -> VerbsError:
    """Why libibverbs does not offer a device."""
    if not os.path.isdir(f"{root}/class/infiniband/{name}"):
        return VerbsError(errno.ENODEV, f"this host has no RDMA device named {name}")
    if not os.path.isdir(f"{root}/class/infiniband_verbs"):
        return VerbsError(errno.ENODEV, f"{name} has no user-space interface: load the ib_uverbs module")
    if not os.path.isdir("/dev/infiniband"):
        return VerbsError(errno.ENODEV, f"{name} has no device file: /dev/infiniband is missing here")
    return VerbsError(
        errno.ENODEV,
        f"libibverbs has no provider for {name}: install ibverbs-providers (Debian) or libibverbs (Red Hat)",
    )
