"""The profile `siw`: a guest that has Linux's software iWARP device from boot, as a server has its card."""

from __future__ import annotations

from collections.abc import Callable

from ..spec import DATA_INTERFACE
from .built_drivers import SIW, built_driver
from .initramfs import FILE, LINK, Entry
from .kernel import Kernel
from .tools import run_tool

_MODULE = "usr/local/lib/siw.ko"
_UNIT = """\
[Unit]
Description=Software iWARP device siw0
Before=ssh.service

[Service]
Type=oneshot
ExecStart=modprobe -a ib_uverbs rdma_ucm {modules}
{insert}ExecStart=rdma link add siw0 type siw netdev {interface}
"""


def siw_files(kernel: Kernel, mirror: str, progress: Callable[[str], None]) -> dict[str, Entry]:
    """What to lay over the guest's root. A developer's own kernel brings its own driver."""
    files: dict[str, Entry] = {}
    modules, insert = SIW.name, ""
    if kernel.build:
        module = built_driver(SIW, kernel.build, mirror, progress)
        files[_MODULE] = (FILE, module.read_bytes())
        modules = run_tool("modinfo", "--field=depends", module).strip().replace(",", " ")
        insert = f"ExecStart=insmod /{_MODULE}\n"
    unit = _UNIT.format(modules=modules, insert=insert, interface=DATA_INTERFACE)
    files["etc/systemd/system/siw.service"] = (FILE, unit.encode())
    files["etc/systemd/system/multi-user.target.wants/siw.service"] = (LINK, b"../siw.service")
    return files
