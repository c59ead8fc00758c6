"""Save snapshots, and load them or the pasted output that stands in for one."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from rdmacheck.errors import InputError
from rdmacheck.evidence.packed import pack, unpack
from rdmacheck.evidence.snapshot import SNAPSHOT_FORMAT, Host, Snapshot
from rdmacheck.evidence.sweep import Sweep, decode_sweep
from rdmacheck.support.files import decode_text, gzipped_if_named_so, read_bytes, unpacked, write_pieces
from rdmacheck.support.stored import refuse_long_numbers

#: Room for 10,000 hosts of eight RoCE ports, with their interfaces' counters.
MAX_SNAPSHOT_BYTES = 768 * 2**20
#: As a path, standard input or output.
STANDARD_STREAM = Path("-")

#: mlxlink's JSON is an object too, with one of these two keys first.
_STARTS_AS_SNAPSHOT = re.compile(rb'\s*\{(?!\s*"(?:result|status)")')


class _Header(msgspec.Struct):
    format: object = None
    kind: object = None


class _WithRawHosts(Snapshot, kw_only=True):
    hosts: dict[str, msgspec.Raw]  # type: ignore[assignment]


def save_snapshot(snapshot: Snapshot, path: Path) -> None:
    """Gzipped if the name ends in `.gz`."""
    if path == STANDARD_STREAM:
        sys.stdout.buffer.writelines(_encoded(snapshot))
    else:
        write_pieces(path, gzipped_if_named_so(path, _encoded(snapshot)))


def _encoded(snapshot: Snapshot) -> Iterator[bytes]:
    """A host at a time. The hosts are the snapshot's last key."""
    yield msgspec.json.encode(msgspec.structs.replace(snapshot, hosts={})).removesuffix(b"}}")
    for number, (name, host) in enumerate(snapshot.hosts.items()):
        yield b"%s%s:%s" % (b"," if number else b"", msgspec.json.encode(name), msgspec.json.encode(unpack(host)))
    yield b"}}\n"


def load_snapshot(path: Path, *, read_only: bool = False) -> Snapshot:
    """A snapshot, gzipped or not, or the pasted output of other tools.

    With `read_only` it takes a small part of the memory, and is only for judging, listing and `save_snapshot`.
    """
    audited = load_audited(path, read_only=read_only)
    if isinstance(audited, Sweep):
        raise InputError(f"{path}: it is a sweep of a subnet, and a snapshot of hosts is needed here")
    return audited


def load_audited(path: Path, *, read_only: bool = False) -> Snapshot | Sweep:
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
    return _decode(content, source, read_only)


def _decode(content: bytes, source: str, read_only: bool) -> Snapshot | Sweep:
    refuse_long_numbers(content, source)
    try:
        header = msgspec.json.decode(content, type=_Header)
        if header.kind == "sweep":
            return decode_sweep(content, source)
        # The format goes first, since a newer one may differ in any way.
        _check_format(header.format, source)
        return _decode_packed(content) if read_only else msgspec.json.decode(content, type=Snapshot)
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: not a valid snapshot: {error}") from None
    except RecursionError:
        raise InputError(f"{source}: not a snapshot: it is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if "truncated" in str(error) or not content.rstrip().endswith(b"}"):
            raise InputError(f"{source}: the snapshot is truncated; copy or take it again") from None
        raise InputError(f"{source}: the snapshot is damaged: {error}") from None


def _decode_packed(content: bytes) -> Snapshot:
    outline = msgspec.json.decode(content, type=_WithRawHosts)
    hosts = {name: pack(_decode_host(raw)) for name, raw in outline.hosts.items()}
    return Snapshot(**{**msgspec.structs.asdict(outline), "hosts": hosts})


def _decode_host(raw: msgspec.Raw) -> Host:
    """As a snapshot's only host, so that an error gives the whole path to the fault."""
    alone = msgspec.json.encode({"format": SNAPSHOT_FORMAT, "hosts": {"": raw}})
    return msgspec.json.decode(alone, type=Snapshot).hosts[""]


def _check_format(version: object, source: str) -> None:
    if type(version) is not int or version < 1:
        raise InputError(f'{source}: not a snapshot: it has no "format" number; make one with `rdmacheck snapshot`')
    if version > SNAPSHOT_FORMAT:
        raise InputError(
            f"{source}: snapshot format {version} is newer than this rdmacheck, which reads format {SNAPSHOT_FORMAT};"
            " upgrade rdmacheck"
        )
