"""The saved form of a user's job: the counters before and after it, how it ended, and what it was held to."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from rdmacheck.evidence.snapshot import Count, Snapshot

JOB_FORMAT = 1
MOST_SPANS = 240

Seconds = Annotated[float, Meta(ge=0, le=1e10)]
_Sum = Annotated[float, Meta(ge=0, le=1e30)]


class Ending(Struct):
    """How the job ended."""

    #: Empty where the job was a test's code or a play's tasks.
    command: list[str] = []
    #: Below zero, the signal that killed the command.
    status: int = 0
    #: Why the command could not be started, or what the test or the play failed with.
    error: str | None = None
    is_interrupted: bool = False


class Span(Struct):
    """What all the hosts together did between two samples."""

    seconds: Seconds
    rdma_bytes: _Sum
    ip_bytes: _Sum
    resends: _Sum
    #: Something could not be read, so the true figures may be higher.
    is_partial: bool = False


class JobRecord(Struct, kw_only=True):
    format: int = JOB_FORMAT
    kind: Literal["account"] = "account"
    before: Snapshot
    after: Snapshot
    ending: Ending = field(default_factory=Ending)
    min_bytes: Count | None = None
    #: Its documents, so that the record is judged the same anywhere.
    policy: list[Any] = []
    spans: Annotated[list[Span], Meta(max_length=MOST_SPANS)] = []
    #: Hosts on which a sample saw counters start again. The last reading may not show it.
    reset_between_samples: list[str] = []
