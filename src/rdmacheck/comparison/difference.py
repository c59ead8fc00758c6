"""One thing that differs at one place."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rdmacheck.results import HostPlace

#: A place, a kind of trait, and which one of that kind. With no place it is about the whole run.
Trait = tuple[HostPlace | None, str, str]
Traits = dict[Trait, Any]


@dataclass(frozen=True)
class Difference:
    place: HostPlace | None
    kind: str
    name: str
    before: Any
    after: Any
    #: The traffic in which a counter moved.
    during: str | None = None

    def to_json(self) -> dict[str, Any]:
        place = {key: getattr(self.place, key, None) for key in ("host", "device", "port")}
        return {**place, "kind": self.kind, "name": self.name, "a": self.before, "b": self.after, "during": self.during}


def differences(before: Mapping[Trait, Any], after: Mapping[Trait, Any]) -> Iterator[Difference]:
    """Only what both sides know: a trait that one of them did not see is not known to differ."""
    for trait, value in before.items():
        if trait in after and after[trait] != value:
            yield Difference(*trait, value, after[trait])
