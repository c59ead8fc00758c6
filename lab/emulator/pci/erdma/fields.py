"""Take apart the words that the driver packs."""

from __future__ import annotations


def bits(word: int, high: int, low: int) -> int:
    """As the driver's GENMASK(high, low) selects them."""
    return word >> low & (1 << high - low + 1) - 1


def object_number(word: int) -> int:
    """That of a queue pair, a completion queue, a domain or a region."""
    return bits(word, 19, 0)
