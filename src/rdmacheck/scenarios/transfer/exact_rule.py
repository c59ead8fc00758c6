"""The exact rule, for quiet ports whose counters the prediction gives to the byte."""

from rdmacheck.checks.case import Conclusion, sole
from rdmacheck.results import Cause, Verdict
from rdmacheck.results.facts import Loss
from rdmacheck.scenarios.transfer import wording
from rdmacheck.scenarios.transfer.bounded_rule import judge_within_bounds
from rdmacheck.scenarios.transfer.facts import Drops, Sensitivity
from rdmacheck.scenarios.transfer.witnesses import Direction, Transfer, Witness

#: No RoCEv2 datagram is smaller, and none has more than this around its payload.
_LEAST_PACKET_BYTES, _MOST_OVERHEAD_BYTES = 44, 96


def judge_exactly(transfer: Transfer) -> Conclusion:
    """With all delivered and nothing resent, every counter must equal the prediction.

    Otherwise the difference is, in this order: packets lost on the way, two ends that disagree, packets that a device
    dropped, messages that went wrong inside a host, or resends.
    """
    if transfer.is_delivered and not _was_disturbed(transfer):
        return _judge_undisturbed(transfer)
    if lossy := list(filter(_lost_packets, transfer.directions)):
        return _loss(transfer, lossy)
    if imbalance := _imbalance(transfer):
        return imbalance
    if transfer.device_drops:
        return _judge_device_drops(transfer)
    if not transfer.is_delivered:
        return Conclusion(Verdict.FAIL, wording.undelivered_with_no_loss(transfer))
    if problem := _implausible_resends(transfer):
        return Conclusion(Verdict.FAIL, f"{problem}.", Cause.COUNTER_SKEW)
    return Conclusion(Verdict.WARN, wording.resent_with_no_loss(transfer))


def _was_disturbed(transfer: Transfer) -> bool:
    """Whether anything but the traffic counters says that the wire carried more or less than predicted."""
    if transfer.resend_signs or transfer.device_drops:
        return True
    if transfer.job.transport != "rc" or transfer.reports_resends:
        return False
    # With no counter for resends, only a surplus of requests in both packets and bytes can show one.
    requests = transfer.directions[0]
    return requests.offered > requests.predicted.packets and requests.sent("bytes") != requests.predicted.bytes


def _judge_undisturbed(transfer: Transfer) -> Conclusion:
    wrong = [witness for witness in transfer.witnesses if witness.seen != witness.predicted]
    if not wrong:
        return Conclusion(Verdict.PASS, wording.agreed_exactly(transfer), facts=(_to_the_byte(transfer),))
    if _only_acknowledgements_lost(transfer, wrong):
        return _loss(transfer, transfer.directions[1:])
    culprit = sole(witness.port.id for witness in wrong)
    if not _could_be_other_traffic(transfer, wrong):
        return Conclusion(Verdict.FAIL, wording.miscounted(wrong), Cause.COUNTER_SKEW, culprit)
    if transfer.job.rule == "exact":
        # The plan allows for no other traffic, so no bound may turn this into a pass.
        return Conclusion(Verdict.FAIL, wording.surplus(wrong), culprit=culprit)
    return judge_within_bounds(transfer)


def _to_the_byte(transfer: Transfer) -> Sensitivity:
    counts_bytes = any(witness.unit == "bytes" for witness in transfer.witnesses)
    return Sensitivity({"packets": 1, "bytes": 1 if counts_bytes else None})


def _only_acknowledgements_lost(transfer: Transfer, wrong: list[Witness]) -> bool:
    """A later ACK stands in for a lost one, so that loss causes no resend."""
    if transfer.job.is_loopback or transfer.job.transport != "rc" or transfer.data_end == 0:
        return False
    acks = transfer.directions[1]
    only_arrivals = all(witness.movement is acks.receiver and witness.side == "rx" for witness in wrong)
    bytes_left = acks.predicted.bytes - acks.lost * acks.predicted.bytes_a_packet
    return only_arrivals and 0 < acks.lost < acks.predicted.packets and acks.received("bytes") in (None, bytes_left)


def _could_be_other_traffic(transfer: Transfer, wrong: list[Witness]) -> bool:
    """Real packets only ever add, and add to a port's packets and bytes together."""
    places = {(witness.port, witness.side) for witness in wrong}
    for witness in transfer.witnesses:
        if (witness.port, witness.side) in places and witness.seen <= witness.predicted:
            return False
    return True


def _lost_packets(direction: Direction) -> bool:
    # If every byte arrived then so did every packet, whatever a packet counter says.
    return direction.lost > 0 and direction.missing_bytes != 0


def _loss(transfer: Transfer, lossy: list[Direction]) -> Conclusion:
    loss = Loss(sum(direction.lost for direction in lossy), recovered=transfer.is_delivered)
    text = wording.lost_on_the_way(transfer, lossy, loss.lost_packets, was_resent=_was_disturbed(transfer))
    toward = tuple(direction.receiver.port.id for direction in lossy)
    return Conclusion(Verdict.FAIL, text, Cause.LOSS, toward=toward, facts=(loss,))


def _imbalance(transfer: Transfer) -> Conclusion | None:
    """With nothing lost, each receiver must have counted what its sender did, less its own drops."""
    for direction in transfer.directions:
        missing = direction.missing_bytes
        least, most = _bytes_in(direction.dropped_by_receiver, transfer)
        if direction.lost < 0 and missing != 0:
            # More packets arrived than were sent, and they may be real ones.
            return Conclusion(Verdict.FAIL, wording.ends_disagree(transfer, direction, "packets"))
        if direction.lost:
            return Conclusion(Verdict.FAIL, wording.ends_disagree(transfer, direction, "packets"), Cause.COUNTER_SKEW)
        if missing is not None and not least <= missing <= most:
            return Conclusion(Verdict.FAIL, wording.ends_disagree(transfer, direction, "bytes"), Cause.COUNTER_SKEW)
    return None


def _bytes_in(packets: int, transfer: Transfer) -> tuple[int, int]:
    """The least and the most that so many of the transfer's packets can hold."""
    return packets * _LEAST_PACKET_BYTES, packets * (transfer.job.mtu + _MOST_OVERHEAD_BYTES)


def _judge_device_drops(transfer: Transfer) -> Conclusion:
    """A limiter may drop packets, but it must count each one: offered = received + dropped."""
    offered = sum(direction.offered for direction in transfer.directions)
    received = sum(direction.received("packets") or 0 for direction in transfer.directions)
    drops = Drops(offered, received, sum(transfer.device_drops.values()))
    culprit = sole(each.port.id for each in transfer.movements if each.drops("tx") or each.drops("rx"))
    text = wording.dropped(transfer, drops)
    if problem := _unexplained_by_drops(transfer):
        return Conclusion(Verdict.FAIL, f"{text}, and {problem}.", culprit=culprit, facts=(drops,))
    return Conclusion(Verdict.WARN, f"{text}, {wording.after_drops(transfer)}.", culprit=culprit, facts=(drops,))


def _unexplained_by_drops(transfer: Transfer) -> str | None:
    data, receiver = transfer.directions[0], transfer.records[1]
    is_reliable = transfer.job.transport == "rc"
    if is_reliable and not transfer.is_delivered:
        return wording.undelivered(transfer)
    if is_reliable:
        return _implausible_resends(transfer)
    if data.offered != data.predicted.packets:
        return f"{data.predicted.packets:,} should have been offered"
    if transfer.job.transport == "ud" and (problem := _miscounted_datagrams(data, receiver.verified)):
        return problem
    if not receiver.verified or not _drops_explain_the_missing(transfer):
        return wording.undelivered(transfer)
    return None


def _miscounted_datagrams(data: Direction, verified: int) -> str | None:
    each = data.predicted.bytes_a_packet
    for seen, packets in ((data.sent("bytes"), data.sent("packets") or 0), (data.received("bytes"), verified)):
        if seen not in (None, each * packets):
            return f"{seen:,} bytes were counted for {packets:,} packets of {each:,} bytes"
    return None


def _drops_explain_the_missing(transfer: Transfer) -> bool:
    data, receiver = transfer.directions[0], transfer.records[1]
    if transfer.job.transport == "ud":
        return receiver.verified == data.received("packets") and not receiver.duplicates
    # On UC a dropped packet spoils its message, and rxe may also lose the next.
    return transfer.job.count - transfer.verified <= 2 * (data.dropped_by_sender + data.dropped_by_receiver)


def _implausible_resends(transfer: Transfer) -> str | None:
    """What a sender counted beyond the prediction must be whole packets."""
    for direction in transfer.directions:
        sent_bytes, predicted = direction.sent("bytes"), direction.predicted
        extra = (direction.sent("packets") or 0) - predicted.packets
        least, most = _bytes_in(extra, transfer)
        if predicted.acknowledgements and not transfer.job.is_loopback:
            # A resend may be acknowledged more or less often, but every acknowledgement has the same size.
            least = most = extra * predicted.bytes_a_packet
        if least > most or (sent_bytes is not None and not least <= sent_bytes - predicted.bytes <= most):
            return wording.not_whole_resends(direction)
    return None
