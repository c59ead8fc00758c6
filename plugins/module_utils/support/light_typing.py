"""The parts of `typing` that an audit's code uses, without importing it.

Importing `typing`, and `re` with it, would be a sixth of what an audit costs a node.
Type checkers see the real names.
"""

from __future__ import annotations

__all__ = ["Any", "Callable", "Iterable", "Iterator", "Mapping", "NamedTuple"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable, Iterator, Mapping, NamedTuple
else:
    from collections import namedtuple

    # These stand only in annotations, which are never evaluated.
    Any = Callable = Iterable = Iterator = Mapping = object

    class _NamedTupleType(type):
        def __new__(cls, name, _bases, namespace):
            """Unlike typing's, it takes no defaults for fields."""
            return type(name, (namedtuple(name, namespace["__annotations__"]),), {**namespace, "__slots__": ()})

    NamedTuple = type.__new__(_NamedTupleType, "NamedTuple", (), {})
