"""Whether the hosts received what they sent.

Counters do not say where a packet went. A difference is traffic with hosts outside the set, or multicast, and is no
loss: only resends and drops show that. It fails only where a policy says that the set is closed.
"""

from collections.abc import Hashable

from rdmacheck.account.measured import MeasuredJob
from rdmacheck.account.meters import MeteredPort
from rdmacheck.counters.readings import BYTES_PER_WORD
from rdmacheck.results import Cause, Fact, Result, Verdict


class Balance(Fact, frozen=True):
    #: `bytes`, or `packets` where the drivers' bytes cannot be compared.
    unit: str
    sent: int
    received: int


def check_balance(job: MeasuredJob, most_outside: float | None, *, has_failed_for_loss: bool) -> Result:
    if not any(port.is_in_use for port in job.ports):
        text = "No active RDMA port was read before and after the job, so there is nothing to account for."
        return Result("balance", Verdict.UNKNOWN, text, cause=Cause.NO_DEVICES)
    in_bytes, in_packets = _balance(job, "bytes"), _balance(job, "packets")
    if len({_framing(port) for port in _busy(job)}) > 1:
        in_bytes = None
    balance = in_bytes or in_packets
    if balance is None:
        return _not_comparable(job, most_outside)

    def result(verdict: Verdict, text: str, cause: Cause | None = None) -> Result:
        return Result("balance", verdict, text, cause=cause, emulated=job.emulated, facts=(balance,))

    totals = f"The hosts sent {balance.sent:,} {balance.unit} and received {balance.received:,}"
    gap = abs(balance.sent - balance.received)
    is_between_hosts = len({port.now.id.host for port in _busy(job)}) > 1
    if gap == 0 and in_packets and in_packets.sent != in_packets.received and is_between_hosts:
        text = f"{totals}, yet counted {in_packets.sent:,} packets out and {in_packets.received:,} in."
        return result(Verdict.WARN, f"{text} Run `rdmacheck validate` to test the packet counters.", Cause.COUNTER_SKEW)
    if gap <= _rounding(job, balance):
        return result(Verdict.PASS, f"{totals}: all that was sent arrived.")
    if most_outside is not None and gap > most_outside * max(balance.sent, balance.received):
        text = f"{totals}, a difference above the policy's max_outside_share of {most_outside:g}."
        return result(Verdict.FAIL, f"{text} Packets were lost, or the job used other hosts.", Cause.UNBALANCED)
    if in_packets and in_packets.sent == in_packets.received and is_between_hosts:
        text = f"{totals}, though every packet arrived. Run `rdmacheck validate` to test the byte counters."
        return result(Verdict.WARN, text, Cause.COUNTER_SKEW)
    if has_failed_for_loss and balance.sent > balance.received:
        text = f"{totals}. The other {gap:,} were lost on the way, or went to hosts outside the set."
        return result(Verdict.WARN, f"{text} If the job uses no other hosts, all were lost.", Cause.LOSS)
    return result(Verdict.PASS, f"{totals}. {_explanation(balance, gap)}")


def _balance(job: MeasuredJob, unit: str) -> Balance | None:
    sent, received = job.traffic(f"tx_{unit}").exact, job.traffic(f"rx_{unit}").exact
    return None if sent is None or received is None else Balance(unit, sent, received)


def _busy(job: MeasuredJob) -> list[MeteredPort]:
    return [port for port in job.ports if (port.traffic("tx_bytes") + port.traffic("rx_bytes")).most != 0]


def _framing(port: MeteredPort) -> Hashable:
    """Equal for ports that count the same bytes for a packet. Each link layer balances by itself."""
    can = port.now.can
    if can.counts_ip_datagrams:
        return 0
    return port.now.driver.name if can.ethernet_extra_bytes is None else can.ethernet_extra_bytes


def _rounding(job: MeasuredJob, balance: Balance) -> int:
    """A counter of words hides the last few bytes at each reading."""
    in_words = (port for port in _busy(job) if port.now.counters.traffic("tx_bytes").scale > 1)
    return sum(2 * BYTES_PER_WORD for _ in in_words) if balance.unit == "bytes" else 0


def _explanation(balance: Balance, gap: int) -> str:
    if balance.received > balance.sent:
        return f"The other {gap:,} came from hosts outside the set, or are copies of multicast."
    return (
        f"The other {gap:,} went to hosts outside the set, or were UC or UD packets that got lost: counters cannot "
        "tell which. If the job uses no other hosts, set a policy's max_outside_share to make this fail."
    )


def _not_comparable(job: MeasuredJob, most_outside: float | None) -> Result:
    opening = "What the hosts sent cannot be held against what they received"
    if any(port.is_in_use and port.lacks("tx_packets") for port in job.ports):
        verdict = Verdict.SKIP if most_outside is None else Verdict.UNKNOWN
        return Result("balance", verdict, f"{opening}: not every port counts it.", cause=Cause.UNSUPPORTED)
    text = f"{opening}: some figures are unknown. Look at the findings about hosts and ports."
    return Result("balance", Verdict.UNKNOWN, text, cause=Cause.UNREADABLE)
