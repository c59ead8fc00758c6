"""Why a host gave no evidence."""

import re

from rdmacheck.results import Cause

LEFT_THE_PLAY = "it left the play before it was read"
_SSH_REFUSAL = re.compile(r"host key|host identification|permission denied|authenticat|incorrect password", re.I)


def cause_of_silence(complaint: str) -> Cause:
    """Where ssh reached the host and then refused to go on, the host is not down. Only its words tell the two apart."""
    if complaint.startswith("its gateway "):
        return Cause.UNDETERMINED
    return Cause.UNDETERMINED if _SSH_REFUSAL.search(complaint) else Cause.HOST_DOWN
