"""Why a host gave no evidence."""

import re

from rdmacheck.results import Cause

LEFT_THE_PLAY = "it left the play before it was read"
#: Complaints that do not show a host to be down. Only their words tell them from those that do.
_NOT_DOWN = (
    # ssh reached the host, and then refused to go on.
    re.compile(r"host key|host identification|permission denied|authenticat|incorrect password", re.I),
    re.compile(r"^its gateway "),
    # Slurm withholds a node that is busy or drained.
    re.compile(r"Slurm"),
)


def cause_of_silence(complaint: str) -> Cause:
    return Cause.UNDETERMINED if any(words.search(complaint) for words in _NOT_DOWN) else Cause.HOST_DOWN
