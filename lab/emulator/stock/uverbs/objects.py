"""The table of what one program has made, by handle."""

from __future__ import annotations

import errno
from typing import TypeVar

from ...errors import error
from . import limits

#: A handle is also the upper 24 bits of a memory key.
_LAST_HANDLE = 0xFFFFFF


class Object:
    handle = 0
    #: Those that cannot be destroyed before this one.
    uses: tuple[Object, ...] = ()
    users = 0

    def destroy(self) -> bytes:
        """Return the answer to the command that asked for it."""
        return b""

    def use(self, *others: Object) -> None:
        for other in self.uses:
            other.users -= 1
        self.uses = others
        for other in others:
            other.users += 1


Kind = TypeVar("Kind", bound=Object)


class Objects:
    def __init__(self) -> None:
        self._table: dict[int, Object] = {}
        self._last = 0

    def require_room(self) -> None:
        if len(self._table) >= limits.OBJECTS:
            raise error(errno.ENOMEM)

    def add(self, made: Kind, *uses: Object) -> Kind:
        self._last = self._last % _LAST_HANDLE + 1
        while self._last in self._table:
            self._last = self._last % _LAST_HANDLE + 1
        made.handle = self._last
        made.use(*uses)
        self._table[made.handle] = made
        return made

    def find(self, handle: int, kind: type[Kind]) -> Kind | None:
        found = self._table.get(handle)
        return found if isinstance(found, kind) else None

    def get(self, handle: int, kind: type[Kind]) -> Kind:
        found = self.find(handle, kind)
        if found is None:
            raise error(errno.EINVAL)
        return found

    def destroy(self, doomed: Object) -> bytes:
        if doomed.users:
            raise error(errno.EBUSY)
        del self._table[doomed.handle]
        doomed.use()
        return doomed.destroy()

    def destroy_all(self) -> None:
        while self._table:
            doomed = self._table.popitem()[1]
            doomed.use()
            doomed.destroy()
