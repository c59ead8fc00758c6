"""Run a program on a real pseudo-terminal."""

import contextlib
import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios

_PATIENCE_SECONDS = 120


class Terminal:
    def __init__(self, master):
        self._master = master
        self.text = ""

    def type(self, keys):
        os.write(self._master, keys.encode())

    def read_until(self, wanted=None):
        """With nothing wanted, until the program ends."""
        while wanted is None or wanted not in self.text:
            assert select.select([self._master], [], [], _PATIENCE_SECONDS)[0], f"no {wanted!r} in {self.text!r}"
            try:
                self.text += os.read(self._master, 1 << 16).decode(errors="replace")
            except OSError:
                assert wanted is None, f"no {wanted!r} in {self.text!r}"
                break
        return self.text


@contextlib.contextmanager
def on_a_terminal(command, columns=80, cwd=None, **variables):
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    environment = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES", "NO_COLOR")}
    environment |= {"TERM": "xterm", **variables}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    with subprocess.Popen(
        list(map(str, command)), cwd=cwd, env=environment, start_new_session=True, **streams
    ) as child:
        os.close(slave)
        try:
            yield Terminal(master)
        finally:
            child.kill()
            os.close(master)


def without_escapes(text):
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text)
