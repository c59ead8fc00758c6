"""Keep a host's devices compressed until they are looked at.

As objects, the counters of a host with eight ports take twenty times the memory that they take compressed. So work on
a whole fleet should take one host's devices at a time, and keep nothing that refers to them.
"""

import zlib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import cast

import msgspec

from rdmacheck.evidence.snapshot import Device, Host

_FASTEST = 1
_DECODER = msgspec.json.Decoder(dict[str, Device])


# A host and its baseline are looked at together.
@lru_cache(maxsize=2)
def _decoded(packed: bytes) -> dict[str, Device]:
    return _DECODER.decode(zlib.decompress(packed))


class PackedDevices(Mapping[str, Device]):
    __slots__ = ("_packed",)

    def __init__(self, devices: dict[str, Device]) -> None:
        self._packed = zlib.compress(msgspec.json.encode(devices), _FASTEST)

    def __getitem__(self, name: str) -> Device:
        return _decoded(self._packed)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_decoded(self._packed))

    def __len__(self) -> int:
        return len(_decoded(self._packed))


def pack(host: Host) -> Host:
    """A copy that is only for reading: a change to one of its devices would be lost."""
    return msgspec.structs.replace(host, devices=cast(dict[str, Device], PackedDevices(host.devices)))


def unpack(host: Host) -> Host:
    """A copy that can be encoded, whether the host was packed or not."""
    return msgspec.structs.replace(host, devices=dict(host.devices))
