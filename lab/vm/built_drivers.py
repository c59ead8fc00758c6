"""Build the drivers that Debian's kernels leave out, from the kernel's own source package, and cache them.

Headers demand the compiler that built their kernel, which the host may not have. So the build runs in a tree of its
own, unpacked from the archive, and needs no root.
"""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rdmacheck.errors import RdmacheckError

from . import archive
from .archive import Build
from .cache import cached
from .initramfs import FILE, Entry
from .kernel import Kernel
from .tools import run_tool

#: What the kernel's makefiles run, beside the compiler.
_BUILD_TOOLS = ("make", "dash", "coreutils", "diffutils", "findutils", "grep", "mawk", "sed")
_MERGED_INTO_USR = ("bin", "sbin", "lib", "lib64")
_IN_A_TREE = ("--map-root-user", "--mount", "--pid", "--kill-child", "--mount-proc=/proc")


@dataclass(frozen=True)
class Driver:
    name: str
    #: In the kernel's source.
    folder: str
    option: str


SIW = Driver("siw", "drivers/infiniband/sw/siw", "CONFIG_RDMA_SIW")
ERDMA = Driver("erdma", "drivers/infiniband/hw/erdma", "CONFIG_INFINIBAND_ERDMA")
_DRIVERS = (SIW, ERDMA)


def driver_files(driver: Driver, kernel: Kernel, mirror: str, progress: Callable[[str], None]) -> dict[str, Entry]:
    """What to lay over a guest's root for `modprobe` to find the driver. A developer's own kernel brings its own."""
    if kernel.build is None:
        return {}
    module = _built_drivers(kernel.build, mirror, progress) / f"{driver.name}.ko"
    path = f"usr/local/lib/{module.name}"
    needs = run_tool("modinfo", "--field=depends", module).strip().replace(",", " ")
    # A rule spares the guest a run of depmod, which is slow under software emulation.
    rule = f"install {driver.name} modprobe -a {needs} && insmod /{path} $CMDLINE_OPTS\n"
    return {path: (FILE, module.read_bytes()), f"etc/modprobe.d/{driver.name}.conf": (FILE, rule.encode())}


def _built_drivers(build: Build, mirror: str, progress: Callable[[str], None]) -> Path:
    """All are built at once, because fetching and unpacking take far longer than compiling."""
    names = [driver.name for driver in _DRIVERS]

    def fill(folder: Path) -> None:
        progress(f"Building {' and '.join(names)} for Linux {build.release}; this takes a few minutes, once")
        tree = folder / "tree"
        if build not in archive.recent_builds():
            archive.fetch_builds(mirror)
        _unpack_toolchain(build, tree)
        _unpack_source(build, tree)
        for driver in _DRIVERS:
            shutil.copy(_compile(build, driver, tree), folder)
        shutil.rmtree(tree)

    return cached(f"drivers-{'-'.join(names)}-{build.release}_{build.version}", fill)


def _unpack_toolchain(build: Build, tree: Path) -> None:
    for name in _MERGED_INTO_USR:
        (tree / "usr" / name).mkdir(parents=True)
        (tree / name).symlink_to(f"usr/{name}")
    for name in "dev", "proc", "tmp", "packages":
        (tree / name).mkdir()
    # The headers depend on the kernel's image too, so they are taken without what they depend on.
    headers = f"linux-headers-{build.release}"
    needs = archive.dependencies(headers, build.version)
    common = [name for name in needs if name.startswith("linux-headers-")]
    compiler = [name.removesuffix("-for-host") for name in needs if re.match(r"gcc-\d", name)]
    kbuild = [name for name in needs if name.startswith("linux-kbuild-")]
    archive.download([headers, *common], build.version, tree / "packages")
    for package in archive.download_with_dependencies([*compiler, *kbuild, *_BUILD_TOOLS], tree / "packages"):
        run_tool("dpkg-deb", "--extract", package, tree)
        package.unlink()
    (tree / "usr/bin/awk").symlink_to("mawk")
    (tree / "dev/null").touch()


def _unpack_source(build: Build, tree: Path) -> None:
    source = "linux-source-{}.{}".format(*build.numbers)
    (package,) = archive.download([source], build.version, tree / "packages")
    run_tool("dpkg-deb", "--extract", package, tree)
    wanted = ("--strip-components=1", *(f"{source}/{driver.folder}" for driver in _DRIVERS))
    run_tool("tar", "--extract", "--no-same-owner", "--file", tree / f"usr/src/{source}.tar.xz", *wanted, cwd=tree)


def _compile(build: Build, driver: Driver, tree: Path) -> Path:
    # Type information would need the kernel's own vmlinux.
    settings = (f"M=/{driver.folder}", f"{driver.option}=m", "CONFIG_DEBUG_INFO_BTF_MODULES=", "KCFLAGS=-g0")
    make = ("make", "--jobs=2", "--directory", f"/usr/src/linux-headers-{build.release}", *settings, "modules")
    try:
        run_tool("unshare", *_IN_A_TREE, f"--root={tree}", *make, env={"TMPDIR": "/tmp", "MAKEFLAGS": ""})
    except RdmacheckError as error:
        raise RdmacheckError(f"cannot build {driver.name} for Linux {build.release}: {error}") from error
    return tree / driver.folder / f"{driver.name}.ko"
