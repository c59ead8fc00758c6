"""Keep a run on disk: as a folder that grows while it runs, and as one file once it has ended."""

import gzip
import hashlib
import io
import zlib
from pathlib import Path
from typing import TypeVar

import msgspec

from rdmacheck.errors import InputError
from rdmacheck.evidence.run import RUN_FORMAT, HostEvidence, MulticastJob, Run
from rdmacheck.support.files import decode_text, read_bytes, write_atomically

MAX_RUN_BYTES = 1024 * 2**20
_GZIP_MAGIC = b"\x1f\x8b"

Stored = TypeVar("Stored")


class _Header(msgspec.Struct):
    format: int = 0
    kind: str = ""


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
        write_atomically(path, msgspec.json.encode(value), durable=False)

    def read(self, path: Path, kind: type[Stored]) -> Stored:
        return _decode(read_bytes(path, MAX_RUN_BYTES), kind, path)

    def evidence_of(self, host: str) -> HostEvidence:
        path = self.host_file(host, "evidence")
        return self.read(path, HostEvidence) if path.exists() else HostEvidence()

    def assemble(self) -> Run:
        """The run, with all the evidence that has arrived."""
        run = _load_file(self.run_file)
        run.hosts = {host: self.evidence_of(host) for host in run.hosts}
        return run


def save_run(run: Run, path: Path) -> None:
    """A name that ends in `.gz` is compressed."""
    content = msgspec.json.encode(run) + b"\n"
    write_atomically(path, gzip.compress(content, 6) if path.suffix.lower() == ".gz" else content)


def load_run(path: Path) -> Run:
    """Open a saved run, or the folder that an interrupted one left."""
    if not path.is_dir():
        return _load_file(path)
    folder = RunFolder(path)
    if not folder.run_file.exists():
        raise InputError(f"{path}: this folder holds no run")
    return folder.assemble()


def _load_file(path: Path) -> Run:
    content = read_bytes(path, MAX_RUN_BYTES)
    if content.startswith(_GZIP_MAGIC):
        content = _decompress(content, path)
    text = decode_text(content, path)
    header = _decode(text, _Header, path)
    if header.kind != "run":
        raise InputError(f"{path}: not a saved run; `rdmacheck validate --save FILE` writes one")
    if header.format > RUN_FORMAT:
        raise InputError(f"{path}: run format {header.format} is newer than this rdmacheck reads; upgrade it")
    run = _decode(text, Run, path)
    if problem := _inconsistency(run):
        raise InputError(f"{path}: the run is damaged: {problem}")
    return run


def _decompress(content: bytes, path: Path) -> bytes:
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_RUN_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the file is truncated or damaged: {error}") from None
    if len(content) > MAX_RUN_BYTES:
        raise InputError(f"{path}: unpacks to more than the limit of {MAX_RUN_BYTES // 2**20} MiB")
    return content


def _decode(content: bytes | str, kind: type[Stored], path: Path) -> Stored:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a whole saved run: {error}") from None


def _inconsistency(run: Run) -> str | None:
    """Find what the types cannot: a reference that leads nowhere."""
    for job in run.jobs:
        if isinstance(job, MulticastJob):
            sizes = {len(job.behaviours), *(len(part) for p in job.phases for part in (p.attached, p.join_ip))}
            if sizes != {len(job.ends)} or any(not 0 <= phase.sender < len(job.ends) for phase in job.phases):
                return f"the phases of job {job.id} do not match its ends"
    return None
