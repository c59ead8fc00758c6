"""The bounded rule, for hardware and for ports that carry other traffic.

Vendors do not say which headers they count or how often they acknowledge, so each counter is held within bounds.
"""

from rdmacheck.checks.case import Conclusion, sole
from rdmacheck.prediction import Flow
from rdmacheck.results import Cause, Verdict
from rdmacheck.results.facts import Loss
from rdmacheck.scenarios.bounds import bounds
from rdmacheck.scenarios.transfer import wording
from rdmacheck.scenarios.transfer.facts import Bound, Bounds
from rdmacheck.scenarios.transfer.witnesses import Direction, Transfer, Witness


def judge_within_bounds(transfer: Transfer) -> Conclusion:
    """Every message arrived, no packet was lost, each counter is within its bounds, and nothing was resent."""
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
    found = {witness: _bound(transfer, witness) for witness in transfer.witnesses}
    return _judge_counters(transfer, found).with_facts(Bounds(list(found.values())))


def _shows_loss(transfer: Transfer, direction: Direction) -> bool:
    """Packet counters can be compared only between quiet ports of one driver."""
    is_comparable = not transfer.shared and direction.sender.port.driver is direction.receiver.port.driver
    is_corroborated = bool(transfer.resend_signs) or not transfer.is_delivered
    return is_comparable and is_corroborated and direction.lost > 0


def _undelivered(transfer: Transfer) -> Conclusion:
    text = wording.undelivered_with_signs(transfer)
    if transfer.is_flawed:
        return Conclusion(Verdict.FAIL, text)
    return Conclusion(Verdict.FAIL, text, Cause.LOSS, toward=(transfer.job.ends[1],))


def _judge_counters(transfer: Transfer, found: dict[Witness, Bound]) -> Conclusion:
    was_resent = bool(transfer.resend_signs or transfer.device_drops)
    outside = {}
    for witness, bound in found.items():
        if bound.is_too_low or (bound.is_too_high and not was_resent):
            outside[witness] = bound
    culprit = sole(witness.port.id for witness in outside)
    if any(bound.is_too_low for bound in outside.values()):
        return Conclusion(Verdict.FAIL, wording.too_low(outside), Cause.COUNTER_SKEW, culprit)
    if outside:
        return Conclusion(Verdict.FAIL, wording.too_high(outside), culprit=culprit)
    if was_resent:
        return Conclusion(Verdict.WARN, wording.something_resent(transfer))
    return Conclusion(Verdict.PASS, wording.within_bounds(transfer))


def _bound(transfer: Transfer, witness: Witness) -> Bound:
    flows = (transfer.prediction.requester, transfer.prediction.responder)
    # A responder may acknowledge every packet.
    flow, most_packets = witness.flow, max(flows[0].packets, flows[1].packets)
    if transfer.job.is_loopback:
        flow, most_packets = sum((each for each in flows if not each.acknowledgements), Flow()), 2 * most_packets
    least, most = bounds(witness.movement, witness.figure, flow, most_packets)
    background = round(witness.movement.background_rate(witness.figure), 1)
    return Bound(witness.port.id.host, witness.figure, witness.seen, least, most, background)
