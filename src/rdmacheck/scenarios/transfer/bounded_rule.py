"""The bounded rule, for hardware and for ports that carry other traffic.

An adapter chooses how often it acknowledges, so the bytes are held against the packets that it counted.
"""

import math

import msgspec

from rdmacheck.checks.busy import drowned
from rdmacheck.checks.case import Conclusion, Doubt, sole
from rdmacheck.checks.crossing import BACKGROUND_MARGIN, STANDING_OUT, Crossing, Fit
from rdmacheck.counters.port import PortId
from rdmacheck.counters.readings import key_of
from rdmacheck.results import Cause, Verdict
from rdmacheck.results.facts import Loss
from rdmacheck.scenarios.transfer import wording
from rdmacheck.scenarios.transfer.facts import bounds_of
from rdmacheck.scenarios.transfer.witnesses import Direction, Transfer
from rdmacheck.topology.planner import traffic_seconds

#: A repeat watches the idle port for this long, so that it sees a monitor that polls once a second.
_WATCH_SECONDS = 1.1
#: It sends at least this much, and is not made if it would need more packets than the last.
_LEAST_PACKETS, _LEAST_BYTES, _MOST_PACKETS = 1024, 512 * 1024, 20_000
#: What a repeat may be expected to take, from one reading to the next.
_REPEAT_SECONDS = 4


def judge_within_bounds(transfer: Transfer) -> Conclusion:
    """Every message arrived, no packet was lost, and the counters are right."""
    lossy = [direction for direction in transfer.directions if _shows_loss(transfer, direction)]
    lost = sum(direction.lost for direction in lossy)
    toward = tuple(direction.receiver.port.id for direction in lossy)
    if not transfer.is_delivered and lossy:
        text = wording.undelivered_with_signs(transfer)
        return Conclusion(Verdict.FAIL, text, Cause.LOSS, toward=toward, facts=(Loss(lost),))
    if not transfer.is_delivered:
        return _undelivered(transfer)
    if lossy:
        text = wording.lost_and_recovered(transfer, lost)
        return Conclusion(Verdict.FAIL, text, Cause.LOSS, toward=toward, facts=(Loss(lost, recovered=True),))
    return _judge_counters(transfer).with_facts(bounds_of(transfer))


def _shows_loss(transfer: Transfer, direction: Direction) -> bool:
    """Only quiet ports can be compared, and two drivers need not count acknowledgements alike."""
    is_comparable = not transfer.shared and (direction.is_of_one_driver or not direction.only_acknowledges)
    is_corroborated = bool(transfer.resend_signs) or not transfer.is_delivered
    return is_comparable and is_corroborated and direction.lost > 0


def _undelivered(transfer: Transfer) -> Conclusion:
    text = wording.undelivered_with_signs(transfer)
    if transfer.is_flawed:
        return Conclusion(Verdict.FAIL, text)
    return Conclusion(Verdict.FAIL, text, Cause.LOSS, toward=(transfer.job.ends[1],))


def _judge_counters(transfer: Transfer) -> Conclusion:
    """Each port's bytes fit its packets, and the responder counted the requests. Nothing was resent, neither port
    counted more than its due, and the two agree. Other traffic could not have hidden an error.
    """
    if impossible := transfer.with_fit(Fit.IMPOSSIBLE):
        return Conclusion(Verdict.FAIL, wording.impossible(impossible), Cause.COUNTER_SKEW, _port_of(impossible))
    requests = _judge_requests(transfer)
    if requests and requests.verdict is Verdict.FAIL:
        return requests
    if _resends_explain_the_rest(transfer):
        return Conclusion(Verdict.WARN, wording.something_resent(transfer))
    if surplus := transfer.with_fit(Fit.SURPLUS) or _unmatched_acknowledgements(transfer):
        return _judge_surplus(transfer, surplus)
    if difference := _judge_sender_against_receiver(transfer) or requests:
        return difference
    if not all(crossing.stands_out for crossing in transfer.data_crossings):
        return drowned(wording.NOT_STANDING_OUT, _doubt(transfer))
    return Conclusion(Verdict.PASS, wording.within_bounds(transfer))


def _port_of(crossings: list[Crossing]) -> PortId | None:
    return sole(crossing.movement.port.id for crossing in crossings)


def _judge_requests(transfer: Transfer) -> Conclusion | None:
    """Some adapters count the messages that they serve. That was measured only for WRITE."""
    job, responder = transfer.job, transfer.movements[-1]
    counter = responder.port.can.request_counters.get(job.op)
    if counter is None or job.transport != "rc":
        return None
    counted = responder.increments.deltas.get(key_of("hw_counters", counter))
    if counted is None or counted >= job.count:
        return None
    text = wording.too_few_requests(responder.port, counter, counted, job.count)
    if job.op == "write":
        return Conclusion(Verdict.FAIL, text, Cause.COUNTER_SKEW, responder.port.id)
    return Conclusion(Verdict.WARN, f"{text} {wording.UNMEASURED}")


def _resends_explain_the_rest(transfer: Transfer) -> bool:
    """Each round of resending repeats at most the whole transfer."""
    rounds = sum((transfer.resend_signs | transfer.device_drops).values())
    most = rounds * transfer.prediction.total.packets
    return rounds > 0 and all(each.packets <= each.allowed_packets.most + most for each in transfer.crossings)


def _unmatched_acknowledgements(transfer: Transfer) -> list[Crossing]:
    """Their number is the adapter's choice, but both ends must count the same."""
    for direction in transfer.directions:
        if direction.only_acknowledges and direction.is_of_one_driver:
            fewer, more = sorted(transfer.crossings_of(direction), key=lambda crossing: crossing.packets)
            if more.packets - fewer.packets > more.allowance("packets"):
                return [more]
    return []


def _judge_surplus(transfer: Transfer, surplus: list[Crossing]) -> Conclusion:
    """Other packets would explain it. Only on a quiet port, a second time and in bulk, is that too unlikely."""
    doubt = _doubt(transfer)
    is_too_busy_to_repeat = doubt is None and not transfer.job.is_second_try
    if transfer.shared or is_too_busy_to_repeat:
        return drowned(wording.surplus_on_busy_port(surplus), doubt)
    if doubt:
        return Conclusion(Verdict.UNKNOWN, wording.stray_packets(surplus), doubt=doubt)
    if any(2 * each.extra_packets >= transfer.data_crossings[0].flow.packets for each in surplus):
        return Conclusion(Verdict.FAIL, wording.surplus_again(surplus), culprit=_port_of(surplus))
    return drowned(wording.surplus_on_busy_port(surplus))


def _judge_sender_against_receiver(transfer: Transfer) -> Conclusion | None:
    """Two adapters of one driver count the same packets alike, whatever headers they count."""
    unexpected = transfer.with_fit(Fit.UNEXPECTED)
    excesses = [_excess_a_packet(transfer, direction) for direction in transfer.directions]
    if any(excesses) and len(unexpected) == 1:
        return Conclusion(Verdict.FAIL, wording.unlike_its_peer(unexpected), Cause.COUNTER_SKEW, _port_of(unexpected))
    # A driver that counts more going out than coming in would show the same excess both ways.
    if len(set(excesses) - {None}) > 1:
        return Conclusion(Verdict.FAIL, wording.ends_count_differently(transfer), Cause.COUNTER_SKEW)
    if any(excesses) and None in excesses:
        return Conclusion(Verdict.WARN, f"{wording.ends_count_differently(transfer)} {wording.UNMEASURED}")
    if unexpected:
        return Conclusion(Verdict.WARN, wording.unexpected(unexpected))
    return None


def _excess_a_packet(transfer: Transfer, direction: Direction) -> float | None:
    """The bytes that the sender counted beyond the receiver. None where the two cannot be compared."""
    sent, received = transfer.crossings_of(direction)
    is_alone = not transfer.shared and sent.extra_packets == 0 and sent.packets == received.packets > 0
    is_alike = direction.is_of_one_driver and len({port.is_tagged(transfer.job.ip) for port in transfer.ports}) == 1
    if not is_alone or not is_alike or direction.missing_bytes is None:
        return None
    if abs(direction.missing_bytes) <= sent.rounding + received.rounding:
        return 0
    return direction.missing_bytes / sent.packets


def _doubt(transfer: Transfer) -> Doubt | None:
    """The same transfer, long enough to stand out from the other traffic. None where no fair amount would."""
    job, data = transfer.job, transfer.data_crossings[0].flow
    wanted = {"packets": _LEAST_PACKETS, "bytes": _LEAST_BYTES}
    for unit in wanted:
        rate = max(transfer.rate_beside(each, unit) for each in transfer.data_crossings)
        wanted[unit] += math.ceil(BACKGROUND_MARGIN * rate * _REPEAT_SECONDS / STANDING_OUT)
    times = max(1.0, wanted["packets"] / data.packets, wanted["bytes"] / data.bytes)
    if job.is_second_try or (times > 1 and times * data.packets > _MOST_PACKETS):
        return None
    count = math.ceil(job.count * times)
    timeout = job.timeout + traffic_seconds(job.size, count - job.count, job.mtu) + 6 * _WATCH_SECONDS
    quiet = max(job.quiet_seconds, _WATCH_SECONDS)
    return Doubt(msgspec.structs.replace(job, count=count, rule="bounded", quiet_seconds=quiet, timeout=timeout))
