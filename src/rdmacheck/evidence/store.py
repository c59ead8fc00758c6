"""Keep a run on disk: as a folder that grows while it runs, and as one file once it has ended."""

import functools
import hashlib
import operator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from rdmacheck.errors import InputError
from rdmacheck.evidence.job import JOB_FORMAT, JobRecord
from rdmacheck.evidence.kinds import job_types
from rdmacheck.evidence.run import RUN_FORMAT, HostEvidence, Omission, Run
from rdmacheck.results import Cause
from rdmacheck.support.files import decode_text, read_bytes, unpacked, write_json
from rdmacheck.support.stored import refuse_long_numbers

#: The default plan on 10,000 hosts of eight rails takes about two thirds of this.
MAX_RUN_BYTES = 4 * 2**30
#: Runs shrink about tenfold in gzip, so a small file that unpacks to gigabytes is none, and is given up early.
_MOST_SHRINKING, _BYTES_FROM_ANY_FILE = 100, 2**30
_NEWEST_FORMATS = {"run": RUN_FORMAT, "account": JOB_FORMAT}

Stored = TypeVar("Stored")


class _Header(msgspec.Struct):
    format: int = 0
    kind: str = ""
    hosts: msgspec.Raw = msgspec.Raw()


class RunFolder:
    """A run in progress. Each host has files of its own, so Ansible's workers never write the same one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.run_file = path / "run.json"

    def host_file(self, host: str, purpose: str) -> Path:
        # A host's name may hold anything, a slash too.
        digest = hashlib.sha256(host.encode(errors="backslashreplace")).hexdigest()[:32]
        return self.path / "hosts" / f"{digest}.{purpose}.json"

    def write(self, path: Path, value: object) -> None:
        write_json(path, value, durable=False)

    def read(self, path: Path, kind: type[Stored]) -> Stored:
        return _decode(_content_of(path), kind, path)

    def evidence_of(self, host: str) -> HostEvidence:
        path = self.host_file(host, "evidence")
        return self.read(path, HostEvidence) if path.exists() else HostEvidence()

    def assemble(self) -> Run:
        """The run, with all the evidence that has arrived."""
        run = _load_file(self.run_file)
        run.hosts = {host: self.evidence_of(host) for host in run.hosts}
        return run


def save_run(run: Run | JobRecord, path: Path) -> None:
    """A name that ends in `.gz` is compressed."""
    write_json(path, run)


def interrupted_name(run: Run) -> Path:
    return Path(f"rdmacheck-interrupted-{run.id}.json")


def load_run(path: Path) -> Run:
    """Open a saved run, or the folder that an interrupted one left."""
    if not path.is_dir():
        return _load_file(path)
    folder = RunFolder(path)
    if not folder.run_file.exists():
        raise InputError(f"{path}: this folder holds no run")
    return folder.assemble()


def is_sweep(path: Path) -> bool:
    return path.is_file() and _decode(_text_of(path), _Header, path).kind == "sweep"


def is_snapshot(path: Path) -> bool:
    """Of the stored forms, only a snapshot has a format and hosts, and names no kind."""
    if not path.is_file():
        return False
    header = _decode(_text_of(path), _Header, path)
    return bool(header.format and header.hosts and not header.kind)


def _text_of(path: Path) -> str:
    return decode_text(_content_of(path), path)


def _content_of(path: Path) -> bytes:
    content = read_bytes(path, MAX_RUN_BYTES)
    plausible_bytes = max(_BYTES_FROM_ANY_FILE, _MOST_SHRINKING * len(content))
    return unpacked(content, min(plausible_bytes, MAX_RUN_BYTES), path)


def load_saved(path: Path) -> Run | JobRecord:
    """As `load_run`, or else a job that was accounted for."""
    return load_run(path) if path.is_dir() else _load_any_file(path)


def _load_file(path: Path) -> Run:
    saved = _load_any_file(path)
    if isinstance(saved, JobRecord):
        raise InputError(f"{path}: `rdmacheck account` saved this, and a validation's run is needed here")
    return saved


def _load_any_file(path: Path) -> Run | JobRecord:
    text = _text_of(path)
    header = _decode(text, _Header, path)
    if header.kind == "sweep":
        raise InputError(f"{path}: not a saved run but a sweep, which `rdmacheck audit` judges")
    if header.kind not in _NEWEST_FORMATS:
        raise InputError(f"{path}: not a saved run; `rdmacheck validate --save FILE` writes one")
    if header.format > _NEWEST_FORMATS[header.kind]:
        raise InputError(f"{path}: run format {header.format} is newer than this rdmacheck reads; upgrade it")
    if header.kind == "account":
        return _decode(text, JobRecord, path)
    run: Run = _decode(text, stored_run_type(), path)
    if problem := _inconsistency(run):
        raise InputError(f"{path}: the run is damaged: {problem}")
    run.omissions = list(map(_with_cause, run.omissions))
    return run


def stored_run_type() -> Any:
    """A run whose jobs may be of any scenario."""
    generic: Any = Run
    return generic[functools.reduce(operator.or_, job_types())]


def _decode(content: bytes | str, kind: type[Stored], path: Path) -> Stored:
    refuse_long_numbers(content, path)
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a whole saved run: {error}") from None


def _inconsistency(run: Run) -> str | None:
    try:
        _ = run.demands
    except msgspec.ValidationError as error:
        return f"in its plan: {error}"
    return next(filter(None, (job.inconsistency() for job in run.jobs)), None)


def _with_cause(omission: Omission) -> Omission:
    """The first release stored only the reason's words."""
    if omission.cause is not msgspec.UNSET:
        return omission
    return msgspec.structs.replace(omission, cause=Cause.MTU_MISMATCH if " MTU " in omission.reason else None)
