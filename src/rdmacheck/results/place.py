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


@dataclass(frozen=True, slots=True)
class SwitchPlace(Place):
    #: Its name or, for lack of one, its address or subnet.
    switch: str

    def __str__(self) -> str:
        return self.switch


@dataclass(frozen=True, slots=True)
class LinkPlace(Place):
    """The cables between two switches."""

    switches: tuple[str, str]

    @classmethod
    def between(cls, one: str, other: str) -> "LinkPlace":
        """The same from either end."""
        return cls((min(one, other), max(one, other)))

    def __str__(self) -> str:
        return " <-> ".join(self.switches)
