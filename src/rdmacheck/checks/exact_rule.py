"""The exact rule, for quiet ports that count whole IP datagrams.

It passes only when every message arrived intact and the prediction, the sender and the receiver agree to the packet
and the byte in both directions. Otherwise it works out what the difference means: packets that were lost, resent or
dropped by a limiter, or a counter that is wrong.
"""

from rdmacheck.checks.case import Cause, Conclusion, listed
from rdmacheck.checks.transfer import Direction, Transfer, Witness
from rdmacheck.results import Verdict
from rdmacheck.support.text import counted

#: No RoCEv2 datagram is smaller, and none has more than this around its payload.
_LEAST_PACKET_BYTES, _MOST_OVERHEAD_BYTES = 44, 96


def judge_exactly(transfer: Transfer) -> Conclusion:
    wrong = [witness for witness in transfer.witnesses if witness.seen != witness.predicted]
    if transfer.is_delivered and not _was_disturbed(transfer):
        return _judge_undisturbed(transfer, wrong)
    if lossy := [direction for direction in transfer.directions if _lost_packets(direction)]:
        return _loss(transfer, lossy)
    if complaint := _imbalance(transfer):
        return complaint
    if transfer.device_drops:
        return _judge_device_drops(transfer)
    if not transfer.is_delivered:
        signs = transfer.other_errors | transfer.resend_signs
        return Conclusion(
            Verdict.FAIL,
            f"{transfer.delivery_problem()}, though no packet was lost between the ports"
            + (f" ({listed(signs)})." if signs else "."),
        )
    return _judge_resends(transfer)


def _was_disturbed(transfer: Transfer) -> bool:
    """Whether anything but the traffic counters says that the wire carried more or less than predicted."""
    if transfer.resend_signs or transfer.device_drops:
        return True
    if transfer.job.transport != "rc" or transfer.reports_resends:
        return False
    # With no counter for resends, only a surplus of requests in both packets and bytes can show one.
    requests = transfer.directions[0]
    return requests.offered > requests.predicted.packets and requests.sent("bytes") != requests.predicted.bytes


def _judge_undisturbed(transfer: Transfer, wrong: list[Witness]) -> Conclusion:
    if not wrong:
        return Conclusion(Verdict.PASS, "prediction, sender and receiver agree exactly")
    if _only_acknowledgements_lost(transfer, wrong):
        return _loss(transfer, transfer.directions[1:])
    ports = {witness.port.id for witness in wrong}
    culprit = next(iter(ports)) if len(ports) == 1 else None
    account = "; ".join(map(str, wrong))
    if _could_be_other_traffic(transfer, wrong):
        return Conclusion(
            Verdict.FAIL,
            f"{account}. Either other traffic shares the port (then set 'accounting: bounded' in the plan), "
            "the network repeats packets, or the counters are wrong.",
            culprit=culprit,
        )
    text = f"{account}. Every message arrived intact and nothing was resent, so the counters are wrong."
    return Conclusion(Verdict.FAIL, text, Cause.COUNTER_SKEW, culprit)


def _only_acknowledgements_lost(transfer: Transfer, wrong: list[Witness]) -> bool:
    """A later ACK stands in for a lost one, so that loss causes no resend."""
    if transfer.is_loopback or transfer.job.transport != "rc" or transfer.data_end == 0:
        return False
    acks = transfer.directions[1]
    only_arrivals = all(witness.port is acks.receiver.port and witness.figure.startswith("rx") for witness in wrong)
    whole_acks = acks.lost * acks.predicted.bytes // acks.predicted.packets
    received_bytes = acks.received("bytes")
    bytes_agree = received_bytes is None or received_bytes == acks.predicted.bytes - whole_acks
    return only_arrivals and 0 < acks.lost < acks.predicted.packets and bytes_agree


def _could_be_other_traffic(transfer: Transfer, wrong: list[Witness]) -> bool:
    """Real packets only ever add, and add to a port's packets and bytes together."""
    places = {(witness.port, witness.figure[:2]) for witness in wrong}
    neighbours = [witness for witness in transfer.witnesses if (witness.port, witness.figure[:2]) in places]
    return all(witness.seen > witness.predicted for witness in neighbours)


def _lost_packets(direction: Direction) -> bool:
    # If every byte arrived then so did every packet, whatever a packet counter says.
    return direction.lost > 0 and direction.missing_bytes != 0


def _loss(transfer: Transfer, lossy: list[Direction]) -> Conclusion:
    lost = sum(direction.lost for direction in lossy)
    shortfalls = []
    for direction in lossy:
        unit = "packets" if direction.missing_bytes is None else "bytes"
        received, sent = direction.received(unit), direction.sent(unit)
        shortfalls.append(f"{direction.receiver.port} received {received:,} of {sent:,} {unit}")
    text = f"{' and '.join(shortfalls)}; {counted(lost, 'packet')} {'was' if lost == 1 else 'were'} lost on the way"
    if not transfer.is_delivered:
        text += f", and {transfer.delivery_problem()}."
    elif _was_disturbed(transfer):
        text += " and resent."
    else:
        text += ", and later acknowledgements made up for it."
    toward = tuple(direction.receiver.port.id for direction in lossy)
    details = {"lost_packets": lost, "recovered": transfer.is_delivered}
    return Conclusion(Verdict.FAIL, text, Cause.LOSS, toward=toward, details=details)


def _imbalance(transfer: Transfer) -> Conclusion | None:
    """With nothing lost, each receiver must have counted what its sender did, less its own drops."""
    largest = transfer.job.mtu + _MOST_OVERHEAD_BYTES
    for direction in transfer.directions:
        dropped, missing = direction.dropped_by_receiver, direction.missing_bytes
        bytes_balance = missing is None or dropped * _LEAST_PACKET_BYTES <= missing <= dropped * largest
        if direction.lost == 0 and bytes_balance:
            continue
        unit = "packets" if direction.lost else "bytes"
        text = (
            f"{direction.sender.port} counted {direction.sent(unit):,} {unit} sent, "
            f"but {direction.receiver.port} counted {direction.received(unit):,} received"
        )
        text += "." if transfer.is_delivered else f", and {transfer.delivery_problem()}."
        are_real_packets = direction.lost < 0 and missing != 0
        return Conclusion(Verdict.FAIL, text, None if are_real_packets else Cause.COUNTER_SKEW)
    return None


def _judge_device_drops(transfer: Transfer) -> Conclusion:
    """A limiter may drop packets, but it must count each one: offered = received + dropped."""
    offered = sum(direction.offered for direction in transfer.directions)
    received = sum(direction.received("packets") or 0 for direction in transfer.directions)
    dropped = sum(transfer.device_drops.values())
    details = {"offered_packets": offered, "received_packets": received, "dropped_packets": dropped}
    dropping = [movement.port.id for movement in transfer.movements if movement.drops("tx") or movement.drops("rx")]
    culprit = dropping[0] if len(dropping) == 1 else None
    text = (
        f"of {counted(offered, 'packet')} offered, {received:,} were received and {dropped:,} were dropped by "
        f"the device ({listed(transfer.device_drops)})"
    )
    if problem := _unexplained_by_drops(transfer):
        return Conclusion(Verdict.FAIL, f"{text}, and {problem}.", culprit=culprit, details=details)
    outcome = "RC resent them" if transfer.is_delivered else transfer.delivery_problem()
    return Conclusion(Verdict.WARN, f"{text}, which accounts for all of them; {outcome}.", None, culprit, (), details)


def _unexplained_by_drops(transfer: Transfer) -> str | None:
    job, data = transfer.job, transfer.directions[0]
    if job.transport == "rc":
        return _implausible_resends(transfer) if transfer.is_delivered else transfer.delivery_problem()
    if data.offered != data.predicted.packets:
        return f"{data.predicted.packets:,} should have been offered"
    receiver = transfer.records[1]
    if job.transport == "ud":
        each = data.predicted.bytes // data.predicted.packets
        for seen, packets in ((data.sent("bytes"), data.sent("packets")), (data.received("bytes"), receiver.verified)):
            if seen not in (None, each * (packets or 0)):
                return f"{seen:,} bytes were counted for {packets:,} packets of {each:,} bytes"
        is_sound = receiver.verified == data.received("packets") and not receiver.duplicates
    else:
        # On UC a dropped packet spoils its message, and rxe may also lose the next.
        is_sound = transfer.undelivered <= 2 * (data.dropped_by_sender + data.dropped_by_receiver)
    return None if is_sound and receiver.verified else transfer.delivery_problem()


def _implausible_resends(transfer: Transfer) -> str | None:
    """What a sender counted beyond the prediction must be whole packets."""
    largest = transfer.job.mtu + _MOST_OVERHEAD_BYTES
    for direction in transfer.directions:
        sent_bytes, predicted = direction.sent("bytes"), direction.predicted
        extra = (direction.sent("packets") or 0) - predicted.packets
        if predicted.acknowledgements and not transfer.is_loopback:
            # A resend may be acknowledged more or less often, but every acknowledgement has the same size.
            each = predicted.bytes // predicted.packets
            low = high = extra * each
        else:
            low, high = extra * _LEAST_PACKET_BYTES, extra * largest
        if low > high or (sent_bytes is not None and not low <= sent_bytes - predicted.bytes <= high):
            return (
                f"{direction.sender.port} counted {direction.sent('packets'):,} packets"
                + (f" and {sent_bytes:,} bytes" if sent_bytes is not None else "")
                + f" sent, which resends cannot make of {predicted.packets:,} packets and {predicted.bytes:,} bytes"
            )
    return None


def _judge_resends(transfer: Transfer) -> Conclusion:
    if problem := _implausible_resends(transfer):
        return Conclusion(Verdict.FAIL, f"{problem}.", Cause.COUNTER_SKEW)
    resent = transfer.directions[0].offered - transfer.directions[0].predicted.packets
    signs = f" ({listed(transfer.resend_signs)})" if transfer.resend_signs else ""
    return Conclusion(
        Verdict.WARN,
        f"{counted(resent, 'packet')} resent{signs} though none was lost, as when a busy host answers late; "
        "sender and receiver agree. A larger 'ack_timeout' in the plan avoids it.",
    )
