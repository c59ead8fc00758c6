"""The folder of nightly runs. `docs/nightly.md` describes the stored layout."""

import contextlib
import os
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from rdmacheck.errors import InputError
from rdmacheck.nightly.settings import SweepMode
from rdmacheck.reports.formats import FORMATS
from rdmacheck.reports.trend import NIGHTLY_FORMAT
from rdmacheck.support.files import read_text, real_path, write_json
from rdmacheck.support.stored import refuse_long_numbers, require_utc_date

#: The formats that a night is written in, by file.
REPORT_FILES = {each.night_file: each for each in FORMATS.values() if each.night_file}

_NIGHT_NAME = re.compile(r"([0-9]{4,})-[0-9]{8}T[0-9]{6}Z")

Stored = TypeVar("Stored")


class _Header(msgspec.Struct):
    format: int


class Manifest(msgspec.Struct, kw_only=True):
    format: int = NIGHTLY_FORMAT
    #: UTC. Waivers are held against this time, whenever the night is judged.
    started: datetime
    #: Copies of the policy files, as paths within the night's folder, in order.
    policies: list[Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*\Z")]] = []
    has_baseline: bool = False
    sweep: SweepMode = "never"
    has_sweep_baseline: bool = False
    has_cabling: bool = False

    def __post_init__(self) -> None:
        require_utc_date(self.started)


def read_stored(path: Path, kind: type[Stored]) -> Stored:
    """One of the layout's own small files, each of which carries the layout's format."""
    text = read_text(path)
    refuse_long_numbers(text, path)
    try:
        version = msgspec.json.decode(text, type=_Header).format
        if version > NIGHTLY_FORMAT:
            raise InputError(f"{path}: nightly format {version} is newer than this rdmacheck reads; upgrade it")
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: the file is damaged: {error}") from None


class Night:
    """The folder of one run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest_file = path / "night.json"
        self.baseline_file = path / "baseline.json.gz"
        self.policy_folder = path / "policy"
        self.snapshot_file = path / "snapshot.json.gz"
        self.evidence_folder = path / "evidence"
        self.after_file = path / "after.json.gz"
        self.run_file = path / "run.json.gz"
        self.sweep_file = path / "sweep.json.gz"
        self.sweep_baseline_file = path / "sweep-baseline.json.gz"
        self.cabling_file = self.policy_folder / "cabling"
        self.summary_file = path / "summary.json"
        self.marks_file = path / "marks.json"
        self.page = path / FORMATS["html"].night_file

    @property
    def exists(self) -> bool:
        return os.path.isfile(self.manifest_file)

    def manifest(self) -> Manifest:
        return read_stored(self.manifest_file, Manifest)

    def remove(self) -> None:
        """Delete what a nightly run writes. Anything else stays, and the folder with it."""
        for folder in (self.policy_folder, self.evidence_folder):
            if folder.is_dir() and not folder.is_symlink():
                shutil.rmtree(folder)
        reports = (self.path / name for name in REPORT_FILES)
        evidence = (self.baseline_file, self.snapshot_file, self.after_file, self.run_file)
        sweeps = (self.sweep_file, self.sweep_baseline_file)
        # The manifest goes last, so that a removal which was cut short is taken up again.
        for path in (*reports, *evidence, *sweeps, self.marks_file, self.summary_file, self.manifest_file):
            path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self.path.rmdir()


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.marker_file = path / "nightly.json"
        self.baseline_file = path / "baseline.json.gz"
        self.sweep_baseline_file = path / "sweep-baseline.json.gz"
        self.lock_file = path / "lock"
        self.untold_file = path / "untold.json"
        self.latest_link = path / "latest"
        self.runs_folder = path / "runs"

    @classmethod
    def at(cls, path: Path) -> "Archive | None":
        """The archive that this is, or whose folder of runs this is."""
        # `resolve` would raise on a loop of links, which is for the reader of the file to name.
        real = Path(os.path.realpath(path))
        candidates = [cls(path), *([cls(real.parent)] if real.name == "runs" else [])]
        return next((archive for archive in candidates if os.path.isfile(archive.marker_file)), None)

    def owns(self, path: Path) -> bool:
        """Whether nightly runs write there."""
        ours = (self.marker_file, *self._contents)
        return any(real_path(path).is_relative_to(real_path(each)) for each in ours)

    @property
    def _contents(self) -> tuple[Path, ...]:
        baselines = (self.baseline_file, self.sweep_baseline_file)
        return *baselines, self.lock_file, self.untold_file, self.latest_link, self.runs_folder

    def create(self) -> None:
        """Make the folder or check it. One that holds another's files under our names is refused."""
        # Looked at before the marker, which a run that starts at the same moment writes first.
        taken = [path.name for path in self._contents if os.path.lexists(path)]
        if os.path.exists(self.marker_file):
            read_stored(self.marker_file, _Header)
        elif taken:
            raise InputError(
                f"{self.path}: it already holds '{taken[0]}', which no nightly run made; choose another folder"
            )
        else:
            write_json(self.marker_file, _Header(NIGHTLY_FORMAT))

    def _numbered(self) -> list[tuple[int, Night]]:
        try:
            paths = list(self.runs_folder.iterdir()) if self.runs_folder.exists() else []
        except OSError as error:
            raise InputError(f"{self.runs_folder}: cannot read it: {error.strerror}") from error
        named = ((_NIGHT_NAME.fullmatch(path.name), path) for path in sorted(paths))
        return sorted(((int(match[1]), Night(path)) for match, path in named if match), key=lambda pair: pair[0])

    def nights(self) -> list[Night]:
        """Oldest first. They are numbered, so a clock that was set back does not change their order."""
        return [night for _, night in self._numbered()]

    def next_night(self, started: datetime) -> Night:
        number = max((number for number, _ in self._numbered()), default=0) + 1
        return Night(self.runs_folder / f"{number:04}-{started.astimezone(UTC):%Y%m%dT%H%M%SZ}")

    def point_at(self, night: Night) -> None:
        if self.latest_link.is_symlink() or not self.latest_link.exists():
            fresh = self.path / ".latest.tmp"
            fresh.unlink(missing_ok=True)
            fresh.symlink_to(night.path.relative_to(self.path))
            fresh.replace(self.latest_link)

    def prune(self, keep: int) -> list[str]:
        """Remove all but the newest `keep` runs, and name those removed. Zero keeps all."""
        own = [night for night in self.nights() if night.exists and not night.path.is_symlink()]
        surplus = own[:-keep] if keep else []
        for night in surplus:
            night.remove()
        return [night.path.name for night in surplus]
