"""Whether the job's bytes went over RDMA, or fell back to ordinary IP."""

from collections import Counter
from collections.abc import Iterator

from rdmacheck.account import split
from rdmacheck.account.measured import MeasuredJob
from rdmacheck.account.meters import MeteredHost
from rdmacheck.account.tally import Tally, greater
from rdmacheck.account.wording import in_bytes
from rdmacheck.results import Cause, Fact, Result, Verdict
from rdmacheck.support import hostlist
from rdmacheck.support.text import in_brackets, listed

#: A host sends this much IP without any job: ssh, monitoring, and rdmacheck's own readings.
_BACKGROUND_BYTES = 2**20
_ADVICE = "If the job should use RDMA, check which transport its library chose, as with NCCL_DEBUG=INFO or ucx_info -d."


class Split(Fact, frozen=True):
    rdma_bytes: int | None
    ip_tx_bytes: int | None
    min_bytes: int | None = None


def check_transport(job: MeasuredJob, min_bytes: int | None, most_ip: float | None) -> Iterator[Result]:
    """Too few bytes over RDMA fail, as does too large a share of IP. Without either limit, a fall-back only warns."""
    rdma, ip, busiest = job.rdma_bytes, job.ip_bytes(), _busiest(job.hosts)
    seen = f"The job moved {in_bytes(rdma)} over RDMA and {in_bytes(ip)} over ordinary IP{in_brackets(busiest)}."
    problems = [*_too_little(job, min_bytes), *_too_much_ip(job, ip, most_ip)]
    if not problems and most_ip is None:
        problems += _suspicions(job, min_bytes)
    facts = (Split(rdma.exact, ip.exact, min_bytes),)
    for verdict, cause, text in problems:
        yield Result("transport", verdict, f"{seen} {text}", cause=cause, emulated=job.emulated, facts=facts)
    if not problems:
        verdict = Verdict.PASS if rdma.least or rdma.exact == 0 or min_bytes is not None else Verdict.SKIP
        yield Result("transport", verdict, seen, emulated=job.emulated, facts=facts)


_Problem = tuple[Verdict, Cause, str]


def _too_little(job: MeasuredJob, min_bytes: int | None) -> Iterator[_Problem]:
    rdma = job.rdma_bytes
    if min_bytes is None or rdma.least >= min_bytes:
        return
    if rdma.is_below(min_bytes):
        text = f"At least {min_bytes:,} bytes had to go over RDMA (--min-bytes). {_ADVICE}"
        yield Verdict.FAIL, Cause.NOT_RDMA, text
    else:
        yield _undecided(job, f"{min_bytes:,} bytes went over RDMA (--min-bytes)")


def _too_much_ip(job: MeasuredJob, ip: Tally, most_ip: float | None) -> Iterator[_Problem]:
    if most_ip is None or most_ip == 1:
        return
    allowed = job.rdma_bytes * (most_ip / (1 - most_ip))
    if allowed.is_below(ip.least):
        text = f"The share of IP is above the policy's max_ip_share of {most_ip:g}. {_ADVICE}"
        yield Verdict.FAIL, Cause.NOT_RDMA, text
    elif not ip.is_below(allowed.least + 1):
        yield _undecided(job, "the policy's max_ip_share was met")


def _undecided(job: MeasuredJob, question: str) -> _Problem:
    text = f"The counters cannot show whether {question}"
    if hosts := {port.now.id.host for port in job.ports if port.is_in_use and port.lacks("tx_bytes")}:
        advice = "Use the packets instead, or a driver that counts bytes, as rxe does from Linux 7.2."
        return Verdict.UNKNOWN, Cause.UNSUPPORTED, f"{text}: {hostlist.fold(hosts)} cannot count bytes. {advice}"
    advice = "Look in the table of figures for the hosts whose bytes are unknown or a range."
    return Verdict.UNKNOWN, Cause.UNREADABLE, f"{text}. {advice}"


def _suspicions(job: MeasuredJob, min_bytes: int | None) -> Iterator[_Problem]:
    if fell_back := [host.name for host in job.hosts if _sent_mostly_ip(host)]:
        yield Verdict.WARN, Cause.NOT_RDMA, f"{hostlist.fold(fell_back)} sent more by IP than by RDMA. {_ADVICE}"
    elif job.rdma_bytes.exact == 0 and min_bytes is None:
        yield Verdict.WARN, Cause.NOT_RDMA, _ADVICE


def _sent_mostly_ip(host: MeteredHost) -> bool:
    sent = split.ip_bytes(host, "tx").least
    rdma = greater(split.rdma_bytes(host, "tx"), split.rdma_bytes(host, "rx"))
    return sent > _BACKGROUND_BYTES and rdma.is_below(sent)


def _busiest(hosts: list[MeteredHost]) -> str | None:
    """The interfaces that sent more IP than an idle one does."""
    sent: Counter[str] = Counter()
    for host in hosts:
        for name, tally in split.ip_bytes_by_interface(host, "tx").items():
            if tally.least > _BACKGROUND_BYTES:
                sent[name] += tally.least
    return f"mostly on {listed((name for name, _ in sent.most_common()), 3)}" if sent else None
