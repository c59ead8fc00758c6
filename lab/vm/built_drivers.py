"""Build a driver that Debian's kernels leave out, from the kernel's own source package, and cache it.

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


def built_driver(driver: Driver, build: Build, mirror: str, progress: Callable[[str], None]) -> Path:
    """The module's file."""

    def fill(folder: Path) -> None:
        progress(f"Building {driver.name} for Linux {build.release}; this takes a few minutes, once")
        tree = folder / "tree"
        if build not in archive.recent_builds():
            archive.fetch_builds(mirror)
        _unpack_toolchain(build, tree)
        _unpack_source(build, driver, tree)
        shutil.copy(_compile(build, driver, tree), folder)
        shutil.rmtree(tree)

    return cached(f"driver-{driver.name}-{build.release}_{build.version}", fill) / f"{driver.name}.ko"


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


def _unpack_source(build: Build, driver: Driver, tree: Path) -> None:
    source = "linux-source-{}.{}".format(*build.numbers)
    (package,) = archive.download([source], build.version, tree / "packages")
    run_tool("dpkg-deb", "--extract", package, tree)
    wanted = ("--strip-components=1", f"{source}/{driver.folder}")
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
