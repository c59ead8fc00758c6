"""The words of accounting results."""

from rdmacheck.checks.crossing import Crossing
from rdmacheck.evidence.movement import NFTABLES
from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.scenarios.transfer.facts import AGREE_EXACTLY, Drops, smallest_error, sum_of_parts, would_catch
from rdmacheck.scenarios.transfer.witnesses import Direction, Transfer, Witness
from rdmacheck.support.text import counted, in_brackets, increases

_VERBS = {"tx": "sent", "rx": "received"}
UNMEASURED = "How this adapter counts such packets has not been measured, so this alone is no failure."
NOT_STANDING_OUT = (
    "every message arrived intact, but the counters were not checked: other traffic could have hidden an error. "
    "Run again when the port is quiet."
)


def undelivered(transfer: Transfer) -> str:
    ends = list(zip(transfer.ports, transfer.records, strict=True))
    for port, record in ends:
        if record.errors:
            # Flushes only follow the error that matters.
            status = min(record.errors, key=lambda name: name == "wr_flush_err")
            return f"{port} completed {record.completed:,} of {transfer.job.count:,} messages, then got {status}"
    for port, record in ends:
        if record.damaged:
            return f"{port} found {counted(record.damaged, 'corrupt message')}: {record.damage}"
        if record.duplicates:
            return f"{port} was given {counted(record.duplicates, 'message')} twice"
    return f"{transfer.ports[transfer.data_end]} got {transfer.verified:,} of {counted(transfer.job.count, 'message')}"


def errors_grew(transfer: Transfer) -> str:
    return f"But error counters grew meanwhile: {increases(transfer.other_errors)}."


def agreed_exactly(transfer: Transfer) -> str:
    out, back = transfer.prediction.requester, transfer.prediction.responder
    packets_out = f"{counted(out.packets, 'packet')} out"
    counts_bytes = {witness.port for witness in transfer.witnesses if witness.unit == "bytes"}
    uncounted = " and ".join(str(each.port) for each in transfer.movements if each.port not in counts_bytes)
    if not counts_bytes:
        unchecked = f"Bytes were not checked: there are no byte counters on {uncounted}."
        return f"{packets_out} and {back.packets:,} back; {AGREE_EXACTLY} on packets; payload verified. {unchecked}"
    figures = f"{out.bytes:,} bytes in {packets_out}, {back.bytes:,} in {back.packets:,} back"
    text = f"{figures} ({sum_of_parts(transfer.prediction.total.parts)}); {AGREE_EXACTLY}; payload verified."
    if uncounted:
        text += f" Only packets were checked on {uncounted}, which has no byte counters."
    if by_nftables := [str(each.port) for each in transfer.movements if each.traffic["tx_bytes"].source == NFTABLES]:
        text += f" nftables counted the bytes on {' and '.join(by_nftables)}."
    return text


def _accounts(wrong: list[Witness]) -> str:
    return "; ".join(
        f"{each.port} counted {each.seen:,} {each.unit} {_VERBS[each.side]} where {each.predicted:,} were due"
        for each in wrong
    )


def miscounted(wrong: list[Witness]) -> str:
    return f"{_accounts(wrong)}. Every message arrived intact and nothing was resent, so the counters are wrong."


def surplus(wrong: list[Witness]) -> str:
    return (
        f"{_accounts(wrong)}. Either other traffic shares the port (then take 'accounting: exact' out of the plan), "
        "the network repeats packets, or the counters are wrong."
    )


def _shortfall(direction: Direction) -> str:
    unit = "packets" if direction.missing_bytes is None else "bytes"
    return f"{direction.receiver.port} received {direction.received(unit):,} of {direction.sent(unit):,} {unit}"


def _resends_among(transfer: Transfer, lossy: list[Direction]) -> str:
    """Why the totals can be several times the size of the workload."""
    unit = "packets" if any(direction.missing_bytes is None for direction in lossy) else "bytes"
    due = sum(getattr(direction.predicted, unit) for direction in lossy)
    extra = sum(direction.sent(unit) or 0 for direction in lossy) - due
    if transfer.job.transport != "rc" or extra <= 0:
        return ""
    return f" Resends added {extra:,} {unit} to the {due:,} due, as RC repeats all that follows a lost packet."


def lost_on_the_way(transfer: Transfer, lossy: list[Direction], lost: int, *, was_resent: bool) -> str:
    verb = "was" if lost == 1 else "were"
    text = f"{' and '.join(map(_shortfall, lossy))}; {counted(lost, 'packet')} {verb} lost on the way"
    if not transfer.is_delivered:
        return f"{text}, and {undelivered(transfer)}.{_resends_among(transfer, lossy)}"
    if was_resent:
        return f"{text} and resent.{_resends_among(transfer, lossy)}"
    return f"{text}, and later acknowledgements made up for it."


def ends_disagree(transfer: Transfer, direction: Direction, unit: str) -> str:
    text = (
        f"{direction.sender.port} counted {direction.sent(unit):,} {unit} sent, "
        f"but {direction.receiver.port} counted {direction.received(unit):,} received"
    )
    if transfer.is_delivered:
        return f"{text}."
    return f"{text}, and {undelivered(transfer)}."


def dropped(transfer: Transfer, drops: Drops) -> str:
    return (
        f"of {counted(drops.offered_packets, 'packet')} offered, {drops.received_packets:,} were received and "
        f"{drops.dropped_packets:,} were dropped by the device ({increases(transfer.device_drops)})"
    )


def after_drops(transfer: Transfer) -> str:
    outcome = "RC resent them" if transfer.is_delivered else undelivered(transfer)
    return f"which accounts for all of them; {outcome}"


def undelivered_with_no_loss(transfer: Transfer) -> str:
    signs = in_brackets(increases(transfer.other_errors | transfer.resend_signs))
    return f"{undelivered(transfer)}, though no packet was lost between the ports{signs}."


def not_whole_resends(direction: Direction) -> str:
    sent, due = f"{direction.sent('packets'):,} packets", direction.predicted
    if direction.sent("bytes") is not None:
        sent += f" and {direction.sent('bytes'):,} bytes"
    impossible = f"which resends cannot make of {due.packets:,} packets and {due.bytes:,} bytes"
    return f"{direction.sender.port} counted {sent} sent, {impossible}"


def resent_with_no_loss(transfer: Transfer) -> str:
    requests = transfer.directions[0]
    resent = counted(requests.offered - requests.predicted.packets, "packet")
    return (
        f"{resent} resent{in_brackets(increases(transfer.resend_signs))} though none was lost, as when a busy host "
        "answers late; sender and receiver agree. A larger 'ack_timeout' in the plan avoids it."
    )


def why_bounded(transfer: Transfer) -> str:
    if transfer.shared:
        return "bounded rule: " + " and ".join(
            f"{each.port} carries {each.background_rate('tx_packets'):,.0f} other packets a second out "
            f"and {each.background_rate('rx_packets'):,.0f} in"
            for each in transfer.shared
        )
    if transfer.job.repeat_of is not None:
        return "bounded rule: a longer repeat, after stray packets"
    return "bounded rule; no steady other traffic was seen"


def within_bounds(transfer: Transfer) -> str:
    prediction, data = transfer.prediction, transfer.data_crossings
    sent = f"{prediction.total.payload:,} bytes of payload in {counted(data[0].flow.packets, 'packet')}"
    how = "each port's bytes follow from its packets"
    if any(crossing.framing.extra is None for crossing in data):
        how = "the counters are within bounds, as it is not known which headers this hardware counts"
    return f"{sent}; {how}; {would_catch(smallest_error(transfer))} ({why_bounded(transfer)}); payload verified."


def _signs(transfer: Transfer) -> str:
    return in_brackets(increases(transfer.resend_signs | transfer.device_drops))


def undelivered_with_signs(transfer: Transfer) -> str:
    return f"{undelivered(transfer)}{_signs(transfer)}."


def lost_and_recovered(transfer: Transfer, lost: int) -> str:
    return f"{counted(lost, 'packet')} left one port and did not reach the other, and RC recovered{_signs(transfer)}."


def something_resent(transfer: Transfer) -> str:
    doubt = "it may be the other traffic's" if transfer.shared else "the packet counters show no loss"
    return f"something was resent{_signs(transfer)}; {doubt}."


def _counts(crossings: list[Crossing]) -> str:
    return "; ".join(map(str, crossings))


def less_than_the_payload(short: list[Witness]) -> str:
    counts = "; ".join(f"{each.port} counted {each.seen:,} bytes {_VERBS[each.side]}" for each in short)
    return f"{counts}, though {short[0].flow.payload:,} bytes of payload arrived intact."


def stream_with_errors(transfer: Transfer) -> str:
    grew = increases(transfer.resend_signs | transfer.other_errors)
    return f"every message arrived intact, but these grew meanwhile, perhaps with other traffic: {grew}."


def impossible(crossings: list[Crossing]) -> str:
    return f"{_counts(crossings)}. Every message arrived intact, and no other traffic can explain those counts."


def too_few_requests(port: SurveyedPort, counter: str, seen: int, due: int) -> str:
    return f"{port} served {counted(due, 'request')}, and its {counter} grew by {seen:,}."


def stray_packets(crossings: list[Crossing]) -> str:
    return f"{_counts(crossings)}. Other traffic would explain that, and no repeat was made to tell."


def surplus_on_busy_port(crossings: list[Crossing]) -> str:
    unchecked = "other traffic would explain the rest, so the counters were not checked"
    return f"{_counts(crossings)}. Every message arrived intact; {unchecked}."


def surplus_again(crossings: list[Crossing]) -> str:
    return f"{_counts(crossings)}, on a second try. Either the network repeats packets, or the counters are too high."


def unlike_its_peer(crossings: list[Crossing]) -> str:
    return f"{_counts(crossings)}, which is what the other end counted."


def unexpected(crossings: list[Crossing]) -> str:
    return f"{_counts(crossings)}. {UNMEASURED}"


def ends_count_differently(transfer: Transfer) -> str:
    differing = next(direction for direction in transfer.directions if direction.missing_bytes)
    return f"{ends_disagree(transfer, differing, 'bytes')} They have one driver, and agree on the packets."
