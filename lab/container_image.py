"""The container engine, and the node image that it keeps."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path

from rdmacheck.errors import InputError, RdmacheckError

from .backend import Progress
from .vm.guest import KEYRING, host_mirror
from .vm.tools import run_tool

_ENGINES = ("podman", "docker")
_CONTEXT = Path(__file__).parent
_RECIPE = ("Containerfile", "inside/container.sh", "inside/sshd_config", "inside/stock.sh")
_SUITE = "bookworm"
_LEFT_OUT = ("/usr/share/doc/*", "/usr/share/locale/*", "/usr/share/man/*")
# podman's own defaults are above what a machine that is itself sandboxed may grant.
LIMITS = ("--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096")


class Engine:
    def __init__(self, name: str) -> None:
        self.name = name

    @classmethod
    def choose(cls) -> Engine:
        wanted = os.environ.get("RDMACHECK_CONTAINER_ENGINE")
        if wanted and wanted not in _ENGINES:
            raise InputError(f"RDMACHECK_CONTAINER_ENGINE is {wanted!r}; choose from {', '.join(_ENGINES)}")
        candidates = [wanted] if wanted else list(_ENGINES)
        for name in candidates:
            if shutil.which(name):
                return cls(name)
        raise RdmacheckError(
            f"the container lab needs {' or '.join(candidates)}; try: sudo apt-get install podman runc"
        )

    def __call__(self, *arguments: str | Path) -> str:
        return run_tool(self.name, *self.options(), *arguments)

    def options(self) -> list[str]:
        # crun, podman's default, refuses a machine that mixes both versions of cgroups.
        hybrid = Path("/sys/fs/cgroup/unified").is_dir()
        return ["--runtime=runc"] if self.name == "podman" and hybrid and shutil.which("runc") else []

    def has_image(self, image: str) -> bool:
        return bool(self("images", "--quiet", image).strip())


def node_image(engine: Engine, progress: Progress) -> str:
    """The image's name, which changes with its recipe. Built if the engine does not have it."""
    base = os.environ.get("RDMACHECK_BASE_IMAGE", "")
    image = _name("node", base, *((_CONTEXT / name).read_text() for name in _RECIPE))
    if engine.has_image(image):
        return image
    options = []
    if not base and shutil.which("mmdebstrap") and KEYRING.exists():
        base, options = _base_image(engine, progress), ["--network=none"]
    progress("Build the node image, once")
    with tempfile.TemporaryDirectory(prefix="rdmacheck-") as context:
        Path(context, "inside").mkdir()
        for name in _RECIPE:
            shutil.copyfile(_CONTEXT / name, Path(context, name))
        options += [f"--build-arg=BASE={base}"] if base else []
        try:
            engine(
                "build", *LIMITS, *options, "--force-rm", f"--tag={image}", f"--file={context}/Containerfile", context
            )
        except RdmacheckError as error:
            if base:
                raise
            hint = "With no registry in reach, try: sudo apt-get install mmdebstrap debian-archive-keyring"
            raise RdmacheckError(f"{error}\n{hint}") from error
    return image


def _base_image(engine: Engine, progress: Progress) -> str:
    packages = re.findall(r'^ARG PACKAGES="(.*)"', (_CONTEXT / "Containerfile").read_text(), re.MULTILINE)[0]
    image = _name("base", _SUITE, packages)
    if not engine.has_image(image):
        progress(f"Build a base image from Debian {_SUITE}'s packages; this takes a minute or two, once")
        mirror = host_mirror()
        with tempfile.TemporaryDirectory(prefix="rdmacheck-") as folder:
            archive = Path(folder, "root.tar")
            run_tool(
                "mmdebstrap",
                f"--mode={'root' if os.geteuid() == 0 else 'unshare'}",
                "--variant=essential",
                f"--keyring={KEYRING}",
                f"--include={packages}",
                "--dpkgopt=force-unsafe-io",
                *(f"--dpkgopt=path-exclude={pattern}" for pattern in _LEFT_OUT),
                _SUITE,
                archive,
                *([mirror] if mirror else []),
                env={"TMPDIR": "/var/tmp"},
            )
            engine("import", archive, image)
    return image


def _name(kind: str, *recipe: str) -> str:
    return f"localhost/rdmacheck-{kind}:{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
