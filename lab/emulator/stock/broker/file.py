"""What the broker keeps for each file that it has handed out."""

from __future__ import annotations

from abc import ABC, abstractmethod

from .call import Call


class File(ABC):
    #: The number of the character device that `fstat` is to show, if the file stands for one.
    character_device: int | None = None

    @abstractmethod
    def write(self, call: Call, data: bytes) -> None:
        """Answer the call, now or later, or raise OSError."""
