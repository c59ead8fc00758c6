"""What `--kernel` means: a Debian series, `newest`, or a developer's own packages or build tree."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec

from rdmacheck.errors import InputError, RdmacheckError

from . import archive, kernel
from .archive import Build
from .cache import cache_dir, cached
from .kernel import Kernel

# The series that the emulator's default profile copies, and the first with rxe byte counters and PMA.
_DEFAULT_SERIES = "7.3"
_OLDEST_COMPLETE = (7, 2)
_NEWEST = "newest"
_VERSION = re.compile(r"\d{1,4}\.\d{1,4}(\.\d{1,4})?")
_SPLIT_PACKAGE = re.compile(r"linux-(?:base|binary|image|modules)(?:-unsigned)?-(\d[^_]*?)(?:-unsigned)?_([^_]+)_.*")
# Part of each entry's name: raise it when an entry's contents change.
_LAYOUT = 1


def choose_kernel(wish: str | None, mirror: Callable[[], str], progress: Callable[[str], None]) -> Kernel:
    name = (wish or "").strip().lower().removeprefix("v")
    if not wish or name == _NEWEST or _VERSION.fullmatch(name):
        return _debian_kernel(name or None, mirror, progress)
    return _own_kernel(Path(os.path.expanduser(wish)).absolute(), wish, progress)


def pick_build(wish: str | None, builds: Sequence[Build]) -> Build | None:
    """With no wish: 7.3, or the newest series once that is gone."""
    if wish is None:
        return pick_build(_DEFAULT_SERIES, builds) or pick_build(_NEWEST, builds)
    if wish == _NEWEST:
        matches = [build for build in builds if build.numbers >= _OLDEST_COMPLETE]
    else:
        numbers = tuple(map(int, wish.split(".")))
        matches = [build for build in builds if build.numbers[: len(numbers)] == numbers]
    return max(matches, key=lambda build: build.order, default=None)


def _debian_kernel(wish: str | None, mirror: Callable[[], str], progress: Callable[[str], None]) -> Kernel:
    have = _cached_builds()
    build = pick_build(wish, archive.recent_builds())
    if build is None or build not in have:
        build = _ask_archive(wish, have, mirror, progress)

    def fill(folder: Path) -> None:
        progress(f"Fetching Debian's Linux {build.version}")
        packages = archive.download(build.packages, build.version, folder)
        kernel.from_packages(packages, folder)
        for package in packages:
            package.unlink()
        Kernel(folder).build_record.write_bytes(msgspec.json.encode(build))

    return Kernel(cached(f"debian{_LAYOUT}-{build.release}_{build.version}", fill))


def _ask_archive(
    wish: str | None, have: list[Build], mirror: Callable[[], str], progress: Callable[[str], None]
) -> Build:
    fallback = pick_build(wish, have)
    progress("Asking Debian's archive for its kernels")
    try:
        offered = archive.fetch_builds(mirror())
    except RdmacheckError:
        if fallback is None:
            raise
        progress(f"Debian's archive does not answer; using the cached Linux {fallback.version}")
        return fallback
    if build := pick_build(wish, offered):
        return build
    if fallback is not None:
        progress(f"Debian no longer offers that series; using the cached Linux {fallback.version}")
        return fallback
    wanted = wish if wish and wish != _NEWEST else "7.2 or later"
    raise InputError(f"Debian offers no Linux {wanted}. On offer: {', '.join(_series(offered))}")


def _series(builds: Iterable[Build]) -> list[str]:
    return [".".join(map(str, numbers)) for numbers in sorted({build.numbers[:2] for build in builds})]


def _cached_builds() -> list[Build]:
    builds = (Kernel(folder).build for folder in cache_dir().glob(f"debian{_LAYOUT}-*"))
    return list(filter(None, builds))


def _own_kernel(path: Path, wish: str, progress: Callable[[str], None]) -> Kernel:
    if not path.exists():
        raise InputError(f"--kernel {wish}: not a series such as 7.3, not '{_NEWEST}', and no such file or folder")
    is_tree = (path / "Makefile").exists() or (path / kernel.BUILT_IMAGE).exists()

    def fill(folder: Path) -> None:
        progress(f"Packing the kernel in {path}")
        if is_tree:
            kernel.from_tree(path, folder)
        else:
            kernel.from_packages(files, folder)

    try:
        files = kernel.tree_files(path) if is_tree else _packages(path)
        family = f"own{_LAYOUT}-{_digest(path.resolve())}"
        state = _digest([(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files])
        entry = cached(f"{family}-{state}", fill)
    except OSError as error:
        raise RdmacheckError(f"cannot pack the kernel in {path}: {error}") from error
    # A developer rebuilds many times a day; keep only the latest from each place.
    for earlier in cache_dir().glob(f"{family}-*"):
        if earlier != entry:
            shutil.rmtree(earlier, ignore_errors=True)
    return Kernel(entry)


def _packages(path: Path) -> list[Path]:
    """The package with the other parts of its kernel that lie beside it, or the kernel packages in a folder."""
    folder = path if path.is_dir() else path.parent
    parts = {file: _kernel_of(file) for file in sorted(folder.glob("linux-*.deb")) if _kernel_of(file)}
    if not path.is_dir():
        return [file for file, owner in parts.items() if owner == _kernel_of(path)] or [path]
    if not parts:
        raise InputError(f"{path} is neither a kernel build tree nor a folder of linux-image packages")
    if len(set(parts.values())) > 1:
        raise InputError(f"{path} holds several kernels; name one of {', '.join(file.name for file in parts)}")
    return list(parts)


def _kernel_of(package: Path) -> tuple[str, ...] | None:
    match = _SPLIT_PACKAGE.fullmatch(package.name)
    return match.groups() if match and not match[1].endswith("-dbg") else None


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
