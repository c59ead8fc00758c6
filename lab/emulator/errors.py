from __future__ import annotations

import os


class EmulatorError(Exception):
    """A command cannot be carried out. The message says why, in one line."""


def error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def refusal(code: int, reason: str) -> OSError:
    """The error for a call that the kernel would refuse with `code`."""
    return OSError(code, f"{os.strerror(code)}: {reason}")


def describe(failure: EmulatorError | OSError) -> str:
    if isinstance(failure, OSError) and failure.strerror:
        return f"{failure.filename}: {failure.strerror}" if failure.filename else failure.strerror
    return str(failure)
