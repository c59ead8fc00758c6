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
    # These stand only in annotations, which are never evaluated.
    Any = Callable = Iterable = Iterator = Mapping = object

    def _field(position):
        return property(lambda self: self[position])

    def _from_fields(cls, *values, **named):
        values += tuple(named.pop(name) for name in cls._fields[len(values) :] if name in named)
        if named or len(values) != len(cls._fields):
            raise TypeError(f"{cls.__name__} takes {', '.join(cls._fields)}")
        return tuple.__new__(cls, values)

    class _NamedTupleType(type):
        def __new__(cls, name, _bases, namespace):
            """Unlike typing's, it takes no defaults for fields, and has no `_replace` or `_asdict`."""
            names = tuple(namespace["__annotations__"])
            fields = {field: _field(position) for position, field in enumerate(names)}
            return type(
                name, (tuple,), {**namespace, **fields, "__slots__": (), "_fields": names, "__new__": _from_fields}
            )

    NamedTuple = type.__new__(_NamedTupleType, "NamedTuple", (), {})
