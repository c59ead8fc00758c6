"""Errors that the command prints as one message, without a traceback."""

#: The exit status after Ctrl-C.
INTERRUPTED = 130


class RdmacheckError(Exception):
    """The work could not be done, so nothing is known about the cluster."""

    exit_status = 3


class InputError(RdmacheckError):
    """An option or a file is wrong. The message names the place and the cause."""

    exit_status = 2
