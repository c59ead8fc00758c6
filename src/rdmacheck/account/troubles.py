"""The five kinds of trouble that a job's figures count, whatever a driver calls its counters."""

from enum import StrEnum

from rdmacheck.catalogue import Kind
from rdmacheck.counters.readings import Reading


class Trouble(StrEnum):
    RESENDS = "resends"
    DROPS = "drops"
    ERRORS = "errors"
    PAUSES = "pauses"
    CONGESTION = "congestion"

    @property
    def policy_key(self) -> str:
        return f"max_{self}"


_BY_CATEGORY = {"retransmission": Trouble.RESENDS, "drop": Trouble.DROPS}


def trouble_of(reading: Reading) -> Trouble | None:
    counter = reading.counter
    # Closing a queue pair flushes it, so every job ends with some.
    if counter is None or counter.category == "flush":
        return None
    if counter.kind is Kind.ERROR:
        return _BY_CATEGORY.get(counter.category, Trouble.ERRORS)
    # Bytes and durations repeat what a counter of packets beside them says, in a far larger number.
    if counter.kind is not Kind.CONGESTION or counter.unit == "bytes" or "duration" in reading.name:
        return None
    # Waiting for credit is InfiniBand's pause.
    return Trouble.PAUSES if reading.folder == "netdev" or counter.unit == "ticks" else Trouble.CONGESTION
