"""Take the readings around a job, and samples while it runs. The command and pytest both go through this."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from rdmacheck.account.limits import Limits
from rdmacheck.account.measured import MeasuredJob
from rdmacheck.account.tally import ZERO
from rdmacheck.account.troubles import Trouble
from rdmacheck.audit import Policy
from rdmacheck.audit.card import cards_of
from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.evidence.job import MOST_SPANS, Ending, JobRecord, Span
from rdmacheck.evidence.snapshot import Snapshot, assemble, failed_host
from rdmacheck.support.sizes import parse_size

Reader = Callable[[], Snapshot]

SHORTEST_INTERVAL, LONGEST_INTERVAL = 0.1, 86400
#: The kernel's own limit on `lifespan`.
_LONGEST_CACHE_SECONDS = 10
#: A reading takes longer than this to reach a host, so a shorter lag needs no second one.
NEGLIGIBLE_SECONDS = 0.05


def least_bytes(given: int | str | None) -> int | None:
    """`min_bytes` as users write it."""
    try:
        parsed = parse_size(given)
    except ValueError as error:
        raise InputError(f"min-bytes: {error}") from None
    if parsed is not None and (type(parsed) is not int or not 0 <= parsed < 2**63):
        raise InputError(f"min-bytes: '{given!s:.40}' is not a size; write it like 4096, 64KiB or 1GiB")
    return parsed


def lag_seconds(snapshot: Snapshot) -> float:
    """How long traffic may take to show in the slowest of its counters: in the card, and then in the kernel's cache."""
    cards = (card for name, host in snapshot.hosts.items() for card in cards_of(name, host))
    lags = (
        port.can.refresh_seconds + min((port.stored.lifespan or 0) / 1000, _LONGEST_CACHE_SECONDS)
        for card in cards
        for port in card.ports.values()
    )
    return max(lags, default=0.0)


def settled(read: Reader, first: Snapshot) -> Snapshot:
    """A reading that holds all the traffic that had ended when `first` was taken."""
    lag = lag_seconds(first)
    if lag < NEGLIGIBLE_SECONDS:
        return first
    time.sleep(lag)
    return read()


class Recording:
    def __init__(self, read: Reader, first: Snapshot, policy: Policy, min_bytes: int | None) -> None:
        """Raises InputError for a wrong policy, so that no job is run only to find that out."""
        Limits(policy, first)
        self._read, self._policy, self._min_bytes = read, policy, min_bytes
        self.before = settled(read, first)
        self._samples: _Samples | None = None

    @contextlib.contextmanager
    def sampling(self, interval: float, read: Reader) -> Iterator[None]:
        """Read the hosts every so many seconds, in the background."""
        if not SHORTEST_INTERVAL <= interval <= LONGEST_INTERVAL:
            raise InputError(f"sample: give from {SHORTEST_INTERVAL} to {LONGEST_INTERVAL} seconds")
        self._samples = samples = _Samples(self.before, interval)
        stop = threading.Event()

        def sample() -> None:
            while not stop.wait(samples.seconds_to_next()):
                samples.add(self._read_or_fail(read))

        sampler = threading.Thread(target=sample, daemon=True)
        sampler.start()
        try:
            yield
        finally:
            stop.set()
            # Each host has a deadline, so the sample that is under way ends.
            sampler.join()

    def finish(self, ending: Ending) -> JobRecord:
        time.sleep(lag_seconds(self.before))
        record = JobRecord(
            before=self.before,
            after=self._read_or_fail(self._read),
            ending=ending,
            min_bytes=self._min_bytes,
            policy=self._policy.documents(),
        )
        if self._samples:
            self._samples.add(record.after)
            record.spans, record.reset_between_samples = self._samples.spans, sorted(self._samples.reset_hosts)
        return record

    def _read_or_fail(self, read: Reader) -> Snapshot:
        """Once the job has started, nothing may cost its record."""
        try:
            return read()
        except (RdmacheckError, OSError) as error:
            return assemble({name: failed_host(str(error)) for name in self.before.hosts})


class _Samples:
    """Only sums are kept, and only so many: when they are too many, neighbours merge and the interval doubles."""

    def __init__(self, first: Snapshot, interval: float) -> None:
        self.spans: list[Span] = []
        self.reset_hosts: set[str] = set()
        self._first = self._last = first
        self._last_time, self._interval = time.monotonic(), interval
        self._due = self._last_time + interval

    def seconds_to_next(self) -> float:
        wait = max(0.0, self._due - time.monotonic())
        self._due = time.monotonic() + wait + self._interval
        return wait

    def add(self, snapshot: Snapshot) -> None:
        now, job = time.monotonic(), MeasuredJob(self._last, snapshot)
        rdma, ip, resends = job.rdma_bytes, job.ip_bytes(), job.troubles.get(Trouble.RESENDS, ZERO)
        if len(self.spans) == MOST_SPANS:
            self.spans = list(map(_merged, self.spans[::2], self.spans[1::2]))
            self._interval *= 2
        self.spans.append(Span(now - self._last_time, rdma.least, ip.least, resends.least, rdma.exact is None))
        self.reset_hosts.update(host.name for host in job.hosts if any(meter.was_reset for meter in host.meters))
        self._last, self._last_time = snapshot, now
        self._take_back_false_ip()

    def _take_back_false_ip(self) -> None:
        """Soft-RoCE sent between the readings of a port and of its interface looks like IP, until the next sample."""
        so_far = MeasuredJob(self._first, self._last).ip_bytes().exact
        excess = 0.0 if so_far is None else max(0.0, sum(span.ip_bytes for span in self.spans) - so_far)
        for span in reversed(self.spans):
            taken = min(excess, span.ip_bytes)
            span.ip_bytes -= taken
            excess -= taken


def _merged(one: Span, other: Span) -> Span:
    return Span(
        one.seconds + other.seconds,
        one.rdma_bytes + other.rdma_bytes,
        one.ip_bytes + other.ip_bytes,
        one.resends + other.resends,
        one.is_partial or other.is_partial,
    )
