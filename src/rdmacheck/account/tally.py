"""Sums in which a part may be unknown, or known only within bounds."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Tally:
    least: int
    #: None where nothing bounds it.
    most: int | None

    @classmethod
    def of(cls, value: int | None) -> "Tally":
        return cls(value or 0, value)

    @property
    def exact(self) -> int | None:
        return self.least if self.least == self.most else None

    def is_below(self, bound: float) -> bool:
        """For certain."""
        return self.most is not None and self.most < bound

    def __add__(self, other: "Tally") -> "Tally":
        most = None if self.most is None or other.most is None else self.most + other.most
        return Tally(self.least + other.least, most)

    def __sub__(self, other: "Tally") -> "Tally":
        """Never below zero."""
        least = 0 if other.most is None else max(0, self.least - other.most)
        return Tally(least, None if self.most is None else max(0, self.most - other.least))

    def __mul__(self, factor: float) -> "Tally":
        return Tally(int(self.least * factor), None if self.most is None else int(self.most * factor))


ZERO, UNKNOWN = Tally(0, 0), Tally(0, None)


def total(tallies: Iterable[Tally]) -> Tally:
    return sum(tallies, ZERO)


def greater(one: Tally, other: Tally) -> Tally:
    most = None if one.most is None or other.most is None else max(one.most, other.most)
    return Tally(max(one.least, other.least), most)
