"""An open uverbs device. Its commands go to the daemon, and the answers into the program's memory."""

from __future__ import annotations

import os

from .. import line
from .call import Call
from .devices import Line, Published
from .file import File

#: The commands that register memory, by their first byte. The daemon needs a way to reach it.
_REGISTERING = (b"\x09", b"\x0b")


class VerbsFile(File):
    def __init__(self, device: Published) -> None:
        self.character_device = device.character_device
        self.line = Line(device)

    def open(self) -> int:
        return self.line.call(line.OPEN_VERBS)[1][0]

    def write(self, call: Call, data: bytes) -> None:
        stores, descriptors = self._ask(call, data)
        offset = 0
        while offset < len(stores):
            address, length = line.STORE.unpack_from(stores, offset)
            offset += line.STORE.size + length
            answer = stores[offset - length : offset]
            if descriptors:
                number = line.NUMBER.pack(call.give(descriptors.pop(), trapped=False))
                self.line.call(line.INSTALLED, number)
                answer = number + answer[len(number) :]
            call.store(address, answer)
        call.succeed(len(data))

    def _ask(self, call: Call, data: bytes) -> tuple[bytes, list[int]]:
        if data[:1] not in _REGISTERING:
            return self.line.call(line.COMMAND, data)
        mappings = call.open("maps")
        try:
            return self.line.call(line.COMMAND, data, [call.memory, mappings])
        finally:
            os.close(mappings)
