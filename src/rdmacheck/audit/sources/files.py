"""Save snapshots, and load them or the pasted output that stands in for one."""

import re
import sys
from pathlib import Path

import msgspec

from rdmacheck.errors import InputError
from rdmacheck.evidence.snapshot import SNAPSHOT_FORMAT, Snapshot
from rdmacheck.evidence.sweep import Sweep, decode_sweep
from rdmacheck.support.files import decode_text, read_bytes, unpacked, write_json

MAX_SNAPSHOT_BYTES = 2**29
#: As a path, standard input or output.
STANDARD_STREAM = Path("-")

#: mlxlink's JSON is an object too, with one of these two keys first.
_STARTS_AS_SNAPSHOT = re.compile(rb'\s*\{(?!\s*"(?:result|status)")')


class _Header(msgspec.Struct):
    format: object = None
    kind: object = None


def save_snapshot(snapshot: Snapshot, path: Path) -> None:
    """Gzipped if the name ends in `.gz`."""
    if path == STANDARD_STREAM:
        sys.stdout.buffer.write(msgspec.json.encode(snapshot) + b"\n")
    else:
        write_json(path, snapshot)


def load_snapshot(path: Path) -> Snapshot:
    """A snapshot, gzipped or not, or the pasted output of other tools."""
    audited = load_audited(path)
    if isinstance(audited, Sweep):
        raise InputError(f"{path}: it is a sweep of a subnet, and a snapshot of hosts is needed here")
    return audited


def load_audited(path: Path) -> Snapshot | Sweep:
    """As `load_snapshot`, or else a sweep."""
    source = "standard input" if path == STANDARD_STREAM else str(path)
    if path.is_dir():
        raise InputError(f"{path}: it is a folder; read a copied tree or an unpacked sosreport with --sysfs-root")
    if path == STANDARD_STREAM:
        content = sys.stdin.buffer.read(MAX_SNAPSHOT_BYTES + 1)
    else:
        content = read_bytes(path, MAX_SNAPSHOT_BYTES)
    content = unpacked(content, MAX_SNAPSHOT_BYTES, source)
    # In UTF-16, the second byte is zero.
    if not _STARTS_AS_SNAPSHOT.match(content) or content[1:2] == b"\0":
        text = decode_text(content, source)
        content = text.encode()
        if not _STARTS_AS_SNAPSHOT.match(content):
            # Imported here, since compiling the readers' patterns would slow every prolog's audit.
            from rdmacheck.audit.sources.pasted import parse_pasted

            return parse_pasted(text, source)
    return _decode(content, source)


def _decode(content: bytes, source: str) -> Snapshot | Sweep:
    try:
        header = msgspec.json.decode(content, type=_Header)
        if header.kind == "sweep":
            return decode_sweep(content, source)
        # The format goes first, since a newer one may differ in any way.
        _check_format(header.format, source)
        return msgspec.json.decode(content, type=Snapshot)
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: not a valid snapshot: {error}") from None
    except RecursionError:
        raise InputError(f"{source}: not a snapshot: it is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if "truncated" in str(error) or not content.rstrip().endswith(b"}"):
            raise InputError(f"{source}: the snapshot is truncated; copy or take it again") from None
        raise InputError(f"{source}: the snapshot is damaged: {error}") from None


def _check_format(version: object, source: str) -> None:
    if type(version) is not int or version < 1:
        raise InputError(f'{source}: not a snapshot: it has no "format" number; make one with `rdmacheck snapshot`')
    if version > SNAPSHOT_FORMAT:
        raise InputError(
            f"{source}: snapshot format {version} is newer than this rdmacheck, which reads format {SNAPSHOT_FORMAT};"
            " upgrade rdmacheck"
        )
