from __future__ import annotations

import os


class EmulatorError(Exception):
    """A command cannot be carried out. The message says why, in one line."""


def refusal(code: int, reason: str) -> OSError:
    """The error for a call that the kernel would refuse with `code`."""
    return OSError(code, f"{os.strerror(code)}: {reason}")


def describe(error: EmulatorError | OSError) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
