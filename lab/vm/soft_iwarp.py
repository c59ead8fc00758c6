"""The profile `siw`: a guest that has Linux's software iWARP device from boot, as a server has its card."""

from __future__ import annotations

from collections.abc import Callable

from ..spec import DATA_INTERFACE
from .built_drivers import SIW, driver_files
from .initramfs import FILE, LINK, Entry
from .kernel import Kernel

_UNIT = f"""\
[Unit]
Description=Software iWARP device siw0
Before=ssh.service

[Service]
Type=oneshot
ExecStart=modprobe -a ib_uverbs rdma_ucm siw
ExecStart=rdma link add siw0 type siw netdev {DATA_INTERFACE}
"""


def siw_files(kernel: Kernel, mirror: str, progress: Callable[[str], None]) -> dict[str, Entry]:
    """What to lay over the guest's root."""
    return {
        **driver_files(SIW, kernel, mirror, progress),
        "etc/systemd/system/siw.service": (FILE, _UNIT.encode()),
        "etc/systemd/system/multi-user.target.wants/siw.service": (LINK, b"../siw.service"),
    }
