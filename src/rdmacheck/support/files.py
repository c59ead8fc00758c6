"""Read files as people really save them, and write files so that a crash loses nothing."""

import gzip
import io
import json
import os
import zlib
from pathlib import Path

import msgspec

from rdmacheck.errors import InputError

MAX_TEXT_BYTES = 4 * 2**20
_GZIP_MAGIC = b"\x1f\x8b"


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from error
    return _within(limit, content, path)


def _within(limit: int, content: bytes, source: object) -> bytes:
    if len(content) > limit:
        raise InputError(f"{source}: larger than the limit of {limit // 2**20} MiB")
    return content


def unpacked(content: bytes, limit: int, source: object) -> bytes:
    """What a file holds, whether it is gzipped or not."""
    try:
        if content.startswith(_GZIP_MAGIC):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limit + 1)
    except EOFError:
        raise InputError(f"{source}: the gzip data is truncated; copy or make the file again") from None
    except (OSError, zlib.error) as error:
        raise InputError(f"{source}: the gzip data is damaged: {error}") from None
    return _within(limit, content, source)


def decode_text(content: bytes, source: object) -> str:
    """UTF-8, or UTF-16 as PowerShell writes it, without the byte-order mark and with Unix line ends."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}: line {line} is not UTF-8 text; save the file as UTF-8") from error


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    return decode_text(read_bytes(path, limit), path)


def require_writable(path: Path) -> None:
    """Refuse a destination now, and not after the work whose result it is to hold."""
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    is_stream = path.exists() and not path.is_file()
    if not is_stream and not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise InputError(f"{path}: cannot write it: {nearest} is not a folder that you may write to")


def write_atomically(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    """Readers see the old file or the new one, never a part. `durable` also waits for the disk."""
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():
            # Renaming over /dev/stdout or a pipe would replace it.
            path.write_bytes(data)
        else:
            _replace(path.resolve(), data, durable)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from error


def write_json(path: Path, value: object, *, durable: bool = True) -> None:
    """Gzipped if the name ends in `.gz`."""
    content = msgspec.json.encode(value) + b"\n"
    if path.suffix.lower() == ".gz":
        content = gzip.compress(content, 6, mtime=0)
    write_atomically(path, content, durable=durable)


def _replace(path: Path, data: bytes, durable: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if path.exists():
            temporary.chmod(path.stat().st_mode)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def is_same_file(one: Path | None, other: Path | None) -> bool:
    return one is not None and other is not None and one.resolve() == other.resolve()
