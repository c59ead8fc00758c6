"""Ask Debian's archive which kernels it has, through an apt state of our own that leaves the host's alone."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from rdmacheck.errors import RdmacheckError
from rdmacheck.support.files import write_atomically

from .cache import cache_dir, locked
from .guest import KEYRING, host_mirror, require_keyring
from .tools import run_tool

_SUITES = ("oldstable", "oldstable-backports", "stable", "stable-backports")
_SECURITY_SUITES = ("oldstable-security", "stable-security")
# Only the generic flavour: the cloud one has no rxe.
_IMAGE_PATTERN = r"^linux-image-[0-9]+\.[0-9]+[-+.0-9]*(deb[.0-9]+)?-amd64$"
_INDEX_LIFETIME_S = 24 * 3600


class Build(msgspec.Struct, frozen=True):
    """One of Debian's kernel builds."""

    release: str
    version: str
    packages: tuple[str, ...]

    @property
    def numbers(self) -> tuple[int, ...]:
        """The upstream version, such as (7, 3, 4)."""
        return _numbers(self.version.rpartition("-")[0])

    @property
    def order(self) -> tuple[tuple[int, ...], tuple[int, ...], bool]:
        revision, backport, _ = self.version.rpartition("-")[2].partition("~")
        return self.numbers, _numbers(revision), not backport


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", text))


def _state() -> Path:
    return cache_dir() / "apt"


def recent_builds() -> list[Build]:
    """What the archive had when it was last asked, if that was within a day."""
    index = _state() / "builds-1.json"
    try:
        if time.time() - index.stat().st_mtime < _INDEX_LIFETIME_S:
            return msgspec.json.decode(index.read_bytes(), type=list[Build])
    except (OSError, msgspec.DecodeError):
        pass
    return []


def fetch_builds(mirror: str) -> list[Build]:
    require_keyring()
    with locked("apt"):
        _configure(mirror)
        try:
            _apt("apt-get", "update", "--error-on=any")
            failure = None
        except RdmacheckError as error:
            failure = error
        # One suite that has been retired must not hide the others, nor may old lists pass for an answer.
        if failure and not _answers():
            raise RdmacheckError(f"cannot reach Debian's archive at {mirror}: {failure}")
        builds = parse_builds(_apt("apt-cache", "search", "--full", "--names-only", _IMAGE_PATTERN))
        if not builds:
            raise RdmacheckError(f"{mirror} offers no Debian kernel. {failure or ''}".strip())
        if failure is None:
            write_atomically(_state() / "builds-1.json", msgspec.json.encode(builds))
        return builds


def _answers() -> bool:
    stable = _state() / "stable.list"
    try:
        _apt("apt-get", "update", "--error-on=any", "--no-list-cleanup", f"-oDir::Etc::SourceList={stable}")
    except RdmacheckError:
        return False
    return True


def parse_builds(paragraphs: str) -> list[Build]:
    builds = []
    for paragraph in paragraphs.split("\n\n"):
        fields = dict(re.findall(r"^(Package|Version|Depends): (.*)$", paragraph, re.MULTILINE))
        if re.match(_IMAGE_PATTERN, fields.get("Package", "")):
            release = fields["Package"].removeprefix("linux-image-")
            # From 7.0 the image package is empty, and depends on the parts.
            parts = re.findall(rf"linux-\w+-{re.escape(release)}", fields.get("Depends", ""))
            builds.append(Build(release, fields["Version"], (fields["Package"], *parts)))
    return builds


def download(packages: Sequence[str], version: str, folder: Path) -> list[Path]:
    with locked("apt"):
        _apt("apt-get", "download", *(f"{name}={version}" for name in packages), cwd=folder)
    return sorted(folder.glob("*.deb"))


def download_with_dependencies(packages: Sequence[str], folder: Path) -> list[Path]:
    (folder / "partial").mkdir(exist_ok=True)
    options = ("--download-only", "--yes", "--no-install-recommends", f"-oDir::Cache::Archives={folder}")
    with locked("apt"):
        _apt("apt-get", "install", "-oDebug::NoLocking=true", *options, *packages)
    return sorted(folder.glob("*.deb"))


def dependencies(package: str, version: str) -> list[str]:
    with locked("apt"):
        listing = _apt("apt-cache", "depends", f"{package}={version}")
    return re.findall(r"Depends: (\S+)", listing)


def _configure(mirror: str) -> None:
    state = _state()
    for folder in "lists/partial", "empty":
        (state / folder).mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    sources = [(mirror, suite) for suite in _SUITES]
    if security := host_mirror("Debian-Security"):
        sources += [(security, suite) for suite in _SECURITY_SUITES]
    for name, entries in ("sources.list", sources), ("stable.list", [(mirror, "stable")]):
        lines = (f"deb [arch=amd64 signed-by={KEYRING}] {address} {suite} main\n" for address, suite in entries)
        (state / name).write_text("".join(lines))
    # The host's proxy settings still apply; its hooks, which want root and the host's lists, must not.
    (state / "apt.conf").write_text(
        "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
    )


def _apt(tool: str, *arguments: str, cwd: Path | None = None) -> str:
    state = _state()
    settings = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "empty",
        "Dir::Etc::Preferences": state / "status",
        "Dir::Etc::PreferencesParts": state / "empty",
        "Dir::State::Lists": state / "lists",
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
        "APT::Default-Release": "",
        "Acquire::Languages": "none",
        "Acquire::Retries": 1,
        "Acquire::http::Timeout": 20,
        "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled": "false",
        "Acquire::IndexTargets::deb::Contents-deb::DefaultEnabled": "false",
    }
    options = [f"-o{name}={value}" for name, value in settings.items()]
    return run_tool(tool, "-c", state / "apt.conf", *options, *arguments, cwd=cwd)
