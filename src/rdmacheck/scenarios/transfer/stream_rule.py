"""The rule for iWARP. TCP cuts the stream into packets as it likes, so nothing predicts the counters."""

from rdmacheck.checks.case import Conclusion, sole
from rdmacheck.results import Cause, Verdict
from rdmacheck.scenarios.transfer import wording
from rdmacheck.scenarios.transfer.facts import STREAM_DELIVERED, DeliveredOnly
from rdmacheck.scenarios.transfer.witnesses import Transfer, Witness


def judge_stream(transfer: Transfer) -> Conclusion:
    """Every message arrived, and no byte counter shows less than the payload. At best that is a warning."""
    if not transfer.is_delivered:
        return Conclusion(Verdict.FAIL, wording.undelivered_with_signs(transfer))
    if short := [witness for witness in transfer.witnesses if _is_short(transfer, witness)]:
        culprit = sole(witness.port.id for witness in short)
        return Conclusion(Verdict.FAIL, wording.less_than_the_payload(short), Cause.COUNTER_SKEW, culprit)
    if transfer.resend_signs or transfer.other_errors:
        return Conclusion(Verdict.WARN, wording.stream_with_errors(transfer))
    return Conclusion(Verdict.WARN, STREAM_DELIVERED, facts=(DeliveredOnly(),))


def _is_short(transfer: Transfer, witness: Witness) -> bool:
    is_counted = not transfer.job.is_loopback or witness.port.can.counts_loopback
    return is_counted and witness.unit == "bytes" and witness.seen < witness.flow.payload
