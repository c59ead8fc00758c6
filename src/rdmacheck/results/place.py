"""What a result is about."""

from dataclasses import dataclass


class Place:
    """A part of the cluster. `str` gives its name in messages."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class HostPlace(Place):
    """A host, one of its devices, or one of that device's ports. No other kind of place can have a host drained."""

    host: str
    device: str | None = None
    port: int | None = None

    def __str__(self) -> str:
        if self.device is None:
            return self.host
        if self.port is None:
            return f"{self.host} {self.device}"
        return f"{self.host} {self.device}/{self.port}"
