"""Read files as people really save them, and write files so that a crash loses nothing."""

import gzip
import io
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from rdmacheck.errors import InputError

MAX_TEXT_BYTES = 4 * 2**20
_BYTES_AT_ONCE = 2**20
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_FRAME = 16 + zlib.MAX_WBITS


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            _require_within(limit, os.fstat(file.fileno()).st_size, path)
            content = _read_past(limit, file)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from error
    return _within(limit, content, path)


def _read_past(limit: int, file: io.BufferedIOBase) -> bytes:
    """To its end, or a little past the limit. One read would reserve memory for the whole limit."""
    content = io.BytesIO()
    while content.write(file.read(_BYTES_AT_ONCE)) == _BYTES_AT_ONCE and content.tell() <= limit:
        pass
    return content.getvalue()


def _within(limit: int, content: bytes, source: object) -> bytes:
    _require_within(limit, len(content), source)
    return content


def _require_within(limit: int, size: int, source: object) -> None:
    if size > limit:
        raise InputError(f"{source}: larger than the limit of {limit // 2**20} MiB")


def unpacked(content: bytes, limit: int, source: object) -> bytes:
    """What a file holds, whether it is gzipped or not."""
    try:
        if content.startswith(_GZIP_MAGIC):
            content = _read_past(limit, gzip.GzipFile(fileobj=io.BytesIO(content)))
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
    write_pieces(path, [content], durable=durable)


def write_pieces(path: Path, pieces: Iterable[str | bytes], *, durable: bool = True) -> None:
    """As `write_atomically`, for what is too large to hold at once."""
    data = (each.encode("utf-8", "backslashreplace") if isinstance(each, str) else each for each in pieces)
    try:
        if path.exists() and not path.is_file():
            # Renaming over /dev/stdout or a pipe would replace it.
            with path.open("wb") as stream:
                stream.writelines(data)
        else:
            _replace(real_path(path), data, durable)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from error


def write_json(path: Path, value: object, *, durable: bool = True) -> None:
    """Gzipped if the name ends in `.gz`."""
    write_pieces(path, gzipped_if_named_so(path, [msgspec.json.encode(value), b"\n"]), durable=durable)


def gzipped_if_named_so(path: Path, pieces: Iterable[bytes]) -> Iterator[bytes]:
    if path.suffix.lower() != ".gz":
        yield from pieces
        return
    compressor = zlib.compressobj(wbits=_GZIP_FRAME)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


def _replace(path: Path, data: Iterable[bytes], durable: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            file.writelines(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if path.exists():
            temporary.chmod(path.stat().st_mode)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def real_path(path: Path) -> Path:
    """`Path.resolve` raises a RuntimeError for links that go round in a loop."""
    return Path(os.path.realpath(path))


def is_same_file(one: Path | None, other: Path | None) -> bool:
    return one is not None and other is not None and real_path(one) == real_path(other)
