"""The bounded rule, for hardware and for ports that carry other traffic.

Vendors do not say which headers they count or how often they acknowledge. So it passes when every message arrived
intact and each counter lies between the least that the transfer can have moved it and the most, where the most
includes the port's measured background traffic.
"""

import math

from rdmacheck.checks.case import Cause, Conclusion, listed
from rdmacheck.checks.transfer import Direction, Transfer
from rdmacheck.evidence.movement import Movement
from rdmacheck.prediction import Flow
from rdmacheck.results import Verdict
from rdmacheck.support.text import counted

#: Preamble and gap, Ethernet with a VLAN tag and FCS, IPv6, UDP, BTH, the largest extension header, padding, ICRC.
MOST_OVERHEAD_BYTES = 20 + 22 + 40 + 8 + 12 + 28 + 3 + 4
#: Even an idle port moves a few management datagrams.
MANAGEMENT_PACKETS, MANAGEMENT_PACKET_BYTES = 16, 512
#: Background traffic is sampled briefly, so allow for more than was seen.
BACKGROUND_MARGIN = 2
_WORD_ROUNDING_BYTES = 3


def bounds(movement: Movement, figure: str, flow: Flow, most_packets: int) -> tuple[int, int]:
    """The least and the most that `figure` may grow by when `flow` crosses the port."""
    background = math.ceil(BACKGROUND_MARGIN * movement.background_rate(figure) * movement.seconds)
    if figure.endswith("packets"):
        # Acknowledgements may be merged, or left out of the count.
        return 0 if flow.acknowledgements else flow.packets, most_packets + MANAGEMENT_PACKETS + background
    headers = flow.headers + flow.padding if movement.port.counts_exactly else 0
    most = flow.payload + most_packets * MOST_OVERHEAD_BYTES + MANAGEMENT_PACKETS * MANAGEMENT_PACKET_BYTES
    return max(0, flow.payload + headers - _WORD_ROUNDING_BYTES), most + background


def judge_within_bounds(transfer: Transfer) -> Conclusion:
    is_shared = any(movement.is_shared for movement in transfer.movements)
    lossy = [] if is_shared else [direction for direction in transfer.directions if _shows_loss(transfer, direction)]
    toward = tuple(direction.receiver.port.id for direction in lossy)
    lost = sum(direction.lost for direction in lossy)
    signs = transfer.resend_signs | transfer.device_drops
    because = f" ({listed(signs)})" if signs else ""
    if not transfer.is_delivered:
        only_missing = not any(record.errors or record.damaged or record.duplicates for record in transfer.records)
        cause = Cause.LOSS if lossy or only_missing else None
        toward = toward or ((transfer.job.ends[1],) if only_missing else ())
        details = {"lost_packets": lost} if lost else {}
        return Conclusion(Verdict.FAIL, f"{transfer.delivery_problem()}{because}.", cause, None, toward, details)
    if lossy:
        text = f"{counted(lost, 'packet')} left one port and did not reach the other, and RC recovered{because}."
        details = {"lost_packets": lost, "recovered": True}
        return Conclusion(Verdict.FAIL, text, Cause.LOSS, toward=toward, details=details)
    conclusion = _compare(transfer, may_exceed=bool(signs))
    if signs and conclusion.verdict is Verdict.PASS:
        doubt = "it may be the other traffic's" if is_shared else "the packet counters show no loss"
        return Conclusion(Verdict.WARN, f"something was resent{because}; {doubt}.", details=conclusion.details)
    return conclusion


def _shows_loss(transfer: Transfer, direction: Direction) -> bool:
    """Packet counters can be compared only between quiet ports of one driver."""
    is_comparable = direction.sender.port.driver is direction.receiver.port.driver
    is_counted = None not in (direction.sent("packets"), direction.received("packets"))
    is_corroborated = bool(transfer.resend_signs) or not transfer.is_delivered
    return is_comparable and is_counted and is_corroborated and direction.lost > 0


def _compare(transfer: Transfer, may_exceed: bool) -> Conclusion:
    prediction = transfer.prediction
    # A responder may acknowledge every packet.
    most_packets = max(prediction.requester.packets, prediction.responder.packets) * (1 + transfer.is_loopback)
    movements = {movement.port: movement for movement in transfer.movements}
    details: dict[str, list[dict[str, object]]] = {"bounds": []}
    outside = []
    for witness in transfer.witnesses:
        movement = movements[witness.port]
        flow = _flow_of(transfer, movement, witness.figure)
        least, most = bounds(movement, witness.figure, flow, most_packets)
        details["bounds"].append(
            {
                "host": witness.port.id.host,
                "figure": witness.figure,
                "seen": witness.seen,
                "least": least,
                "most": most,
                "background_per_second": round(movement.background_rate(witness.figure), 1),
            }
        )
        if witness.seen < least or (witness.seen > most and not may_exceed):
            outside.append((witness, least, most))
    if not outside:
        return Conclusion(Verdict.PASS, "every counter is within its bounds", details=details)
    text = "; ".join(
        f"{witness.port} {witness.figure} grew by {witness.seen:,}, outside {least:,} to {most:,}"
        for witness, least, most in outside
    )
    ports = {witness.port.id for witness, _, _ in outside}
    culprit = next(iter(ports)) if len(ports) == 1 else None
    if any(witness.seen < least for witness, least, _ in outside):
        text += ". Every message arrived intact, so the counters are too low."
        return Conclusion(Verdict.FAIL, text, Cause.COUNTER_SKEW, culprit, details=details)
    text += ". Either a burst of other traffic crossed the port, or the counters are too high."
    return Conclusion(Verdict.FAIL, text, None, culprit, details=details)


def _flow_of(transfer: Transfer, movement: Movement, figure: str) -> Flow:
    if transfer.is_loopback:
        flows = (transfer.prediction.requester, transfer.prediction.responder)
        return sum((flow for flow in flows if not flow.acknowledgements), Flow())
    is_requester, sends = movement is transfer.movements[0], figure.startswith("tx")
    return transfer.prediction.requester if is_requester == sends else transfer.prediction.responder
