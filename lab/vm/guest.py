"""Build the guests' root file system from Debian's packages. It holds no kernel, key or address."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rdmacheck.errors import RdmacheckError

from .cache import cached
from .tools import find_tool, make_disk, run_tool

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_SUITE = "bookworm"
_PACKAGES = (
    "busybox-static ca-certificates ethtool ibverbs-providers ibverbs-utils infiniband-diags iproute2 kmod "
    "libibverbs1 nftables openssh-server perftest procps python3 python3-apt rdmacm-utils systemd systemd-sysv udev"
)
_LEFT_OUT = ("/usr/share/doc/*", "/usr/share/info/*", "/usr/share/locale/*", "/usr/share/man/*")
_DISK_MIB = 2048


@dataclass(frozen=True)
class Guest:
    folder: Path

    @property
    def disk(self) -> Path:
        return self.folder / "root.img"

    @property
    def busybox(self) -> Path:
        return self.folder / "busybox"

    @property
    def mirror(self) -> str:
        """The Debian mirror that this guest came from."""
        return next(word for word in (self.folder / "sources.list").read_text().split() if ":/" in word)


def host_mirror(label: str = "Debian") -> str | None:
    """The archive with this label that the host's apt uses. An Ubuntu host has none."""
    if label == "Debian" and os.environ.get("RDMACHECK_DEBIAN_MIRROR"):
        return os.environ["RDMACHECK_DEBIAN_MIRROR"]
    found = run_tool("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", f"Label: {label}")
    return next(iter(found.split()), None)


def require_keyring() -> None:
    if not KEYRING.exists():
        raise RdmacheckError(
            "the VM lab checks Debian's packages against its keys: sudo apt-get install debian-archive-keyring"
        )


def cached_guest(progress: Callable[[str], None]) -> Guest:
    def build(folder: Path) -> None:
        progress(f"Building the guest from Debian {_SUITE}; this takes a few minutes, once")
        _build(folder)

    recipe = hashlib.sha256(repr((_SUITE, _PACKAGES, _LEFT_OUT, _DISK_MIB)).encode()).hexdigest()[:12]
    return Guest(cached(f"guest-{recipe}", build))


def _build(folder: Path) -> None:
    require_keyring()
    find_tool("fakeroot")
    find_tool("mke2fs")
    archive, tree, owners = folder / "root.tar", folder / "root", folder / "owners"
    _bootstrap(archive)
    tree.mkdir()
    # fakeroot carries the files' owners from the archive to the image for a user who may not chown.
    run_tool("fakeroot", "-s", owners, "tar", "-x", "--numeric-owner", "--exclude=./dev/*", "-f", archive, "-C", tree)
    archive.unlink()
    make_disk(tree, folder / "root.img", _DISK_MIB, "fakeroot", "-i", owners)
    shutil.copy(tree / "bin/busybox", folder)
    shutil.copy(tree / "etc/apt/sources.list", folder)
    shutil.rmtree(tree)
    owners.unlink()


def _bootstrap(archive: Path) -> None:
    mirror = host_mirror()
    try:
        run_tool(
            "mmdebstrap",
            f"--mode={'root' if os.geteuid() == 0 else 'unshare'}",
            "--variant=apt",
            "--architectures=amd64",
            f"--keyring={KEYRING}",
            f"--include={_PACKAGES}",
            "--dpkgopt=force-unsafe-io",
            *(f"--dpkgopt=path-exclude={pattern}" for pattern in _LEFT_OUT),
            '--customize-hook=rm -f "$1"/etc/ssh/ssh_host_* "$1"/etc/resolv.conf "$1"/etc/hostname',
            _SUITE,
            archive,
            # Given no mirror, mmdebstrap uses Debian's own.
            *([mirror] if mirror else []),
            # Without root it works under other user ids, which cannot enter a private temporary folder.
            env={"TMPDIR": tempfile.gettempdir() if os.geteuid() == 0 else "/var/tmp"},
        )
    except RdmacheckError as error:
        if os.geteuid() == 0:
            raise
        raise RdmacheckError(
            f"{error}\nWithout root, the build needs the uidmap package and your user in /etc/subuid and /etc/subgid."
        ) from error
