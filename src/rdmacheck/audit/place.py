"""Where a finding belongs: a host, one of its devices, or one of that device's ports."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ansible_collections.rdmacheck.fabric.plugins.module_utils.counters.selection import matches
from rdmacheck.catalogue import Driver
from rdmacheck.evidence.snapshot import Device, Port
from rdmacheck.results import Result, Verdict


def describe_place(host: str | None, device: str | None, port: object) -> str:
    return f"{host or ''}{'' if device is None else ' ' + device}{'' if port is None else f'/{port}'}"


@dataclass(frozen=True, slots=True)
class Place:
    host: str
    device: str | None = None
    port: int | None = None
    emulated: str | None = None

    def result(
        self, check: str, verdict: Verdict, cause: str | None, text: str, summary: str | None = None, **details: Any
    ) -> Result:
        """`summary` is the text without its figures: findings with the same one are folded together."""
        if summary:
            details["summary"] = summary
        message = f"{describe_place(self.host, self.device, self.port)}: {text}"
        return Result(check, verdict, message, self.host, self.device, self.port, cause, self.emulated, details)


@dataclass(frozen=True, slots=True)
class Card:
    """A device with its name, its host and its driver."""

    host: str
    name: str
    device: Device
    driver: Driver

    @property
    def is_software(self) -> bool:
        return self.driver.software or self.device.emulated is not None

    def place(self, port: str | None = None) -> Place:
        return Place(self.host, self.name, None if port is None else int(port), self.device.emulated)

    def ports(self, selectors: Sequence[str] = ()) -> Iterator[tuple[str, Port]]:
        """The ports that any of a policy's selectors picks; with no selector, all."""
        return ((number, port) for number, port in self.device.ports.items() if self.is_selected(selectors, port))

    def is_selected(self, selectors: Sequence[str], port: Port | None = None) -> bool:
        def look_up(key: str) -> list[Any]:
            if key in ("netdev", "link_layer"):
                return [getattr(each, key) for each in ([port] if port else self.device.ports.values())]
            if key == "driver":
                return [self.device.driver, self.driver.name]
            return [self.name if key == "name" else getattr(self.device, "node_guid" if key == "guid" else key)]

        return not selectors or matches(selectors, look_up)
