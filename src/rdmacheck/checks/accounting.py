"""Byte accounting: hold one transfer against the prediction, the sender's counters and the receiver's."""

from typing import Any

from rdmacheck.checks.bounded_rule import judge_within_bounds
from rdmacheck.checks.case import Case, Conclusion, Observation, interruption, listed
from rdmacheck.checks.exact_rule import judge_exactly
from rdmacheck.checks.transfer import Transfer
from rdmacheck.evidence.run import TransferJob
from rdmacheck.results import Verdict
from rdmacheck.support.text import counted


def describe_transfer(job: TransferJob) -> str:
    requester, responder = job.ends
    return f"{requester.host} -> {responder.host} {job.transport} {job.op} {job.count:,} x {job.size:,} B"


def check_transfer(case: Case, job: TransferJob) -> list[Observation]:
    records = case.records_of(job)
    conclusion = interruption(job.ends, records, readings=2)
    if conclusion is None:
        transfer = Transfer(job, [case.ports[end] for end in job.ends], [record for record in records if record])
        conclusion = _judge(transfer)
        if conclusion.details.get("recovered") and case.tolerates("recovered_loss"):
            conclusion.verdict = Verdict.WARN
    workload = {key: getattr(job, key) for key in ("transport", "op", "size", "count", "mtu", "ip")}
    conclusion.details |= {"from": job.ends[0].host, "to": job.ends[1].host, "workload": workload}
    is_infiniband = job.ends[0] in case.ports and case.ports[job.ends[0]].is_infiniband
    title = describe_transfer(job) + ("" if is_infiniband else f" over IPv{job.ip}")
    return [case.observe("accounting", title, conclusion, job.ends, job)]


def _judge(transfer: Transfer) -> Conclusion:
    rule = transfer.job.rule
    if rule == "auto":
        rule = "bounded" if any(movement.is_shared for movement in transfer.movements) else "exact"
    conclusion = _without_counters(transfer)
    if conclusion is None:
        conclusion = judge_exactly(transfer) if rule == "exact" else judge_within_bounds(transfer)
        if conclusion.verdict is Verdict.PASS:
            conclusion.text = _explain_pass(transfer, rule, conclusion.text)
            if transfer.other_errors:
                conclusion.verdict = Verdict.WARN
                conclusion.text += f" But error counters grew meanwhile: {listed(transfer.other_errors)}."
        elif rule == "bounded":
            conclusion.text += f" ({_bounded_because(transfer)})"
    conclusion.details = {"rule": rule, **_figures(transfer), **conclusion.details}
    return conclusion


def _without_counters(transfer: Transfer) -> Conclusion | None:
    """A counter that should be there and is not can never give a pass."""
    if transfer.is_loopback and transfer.is_delivered and not transfer.ports[0].counts_exactly:
        return Conclusion(Verdict.SKIP, "every message arrived intact, but hardware need not count its loopback.")
    for movement in transfer.movements:
        port = movement.port
        changes = movement.traffic.values()
        if broken := next((change for change in changes if change.problem), None):
            text = f"on {port}, {broken.source} {broken.problem}"
        elif any(change.value is None for figure, change in movement.traffic.items() if figure.endswith("packets")):
            text = f"{port} has no packet counters that rdmacheck knows"
        else:
            continue
        if not transfer.is_delivered:
            return Conclusion(Verdict.FAIL, f"{transfer.delivery_problem()}; {text}.")
        return Conclusion(Verdict.UNKNOWN, f"every message arrived intact, but {text}.", culprit=port.id)
    return None


def _explain_pass(transfer: Transfer, rule: str, agreement: str) -> str:
    out, back = transfer.prediction.requester, transfer.prediction.responder
    total = out + back
    if rule == "bounded":
        ranges = f"{total.payload:,} bytes of payload in at least {counted(max(out.packets, back.packets), 'packet')}"
        return f"{ranges}; {agreement} ({_bounded_because(transfer)}); payload verified."
    counts_bytes = {witness.port for witness in transfer.witnesses if witness.figure.endswith("bytes")}
    uncounted = " and ".join(str(movement.port) for movement in transfer.movements if movement.port not in counts_bytes)
    if not counts_bytes:
        return (
            f"{counted(out.packets, 'packet')} out and {back.packets:,} back; {agreement} on packets; payload "
            f"verified. Bytes were not checked: there are no byte counters on {uncounted}."
        )
    text = (
        f"{out.bytes:,} bytes in {counted(out.packets, 'packet')} out, {back.bytes:,} in {back.packets:,} back "
        f"({total.payload:,} payload + {total.headers:,} headers + {total.padding:,} padding + "
        f"{total.acknowledgements:,} acknowledgements + 0 resends); {agreement}; payload verified."
    )
    if uncounted:
        text += f" Only packets were checked on {uncounted}, which has no byte counters."
    if by_nftables := [str(m.port) for m in transfer.movements if m.traffic["tx_bytes"].source == "nftables"]:
        text += f" nftables counted the bytes on {' and '.join(by_nftables)}."
    return text


def _bounded_because(transfer: Transfer) -> str:
    if shared := [movement for movement in transfer.movements if movement.is_shared]:
        rates = (
            f"{movement.port} carries {movement.background_rate('tx_packets'):,.0f} other packets a second out "
            f"and {movement.background_rate('rx_packets'):,.0f} in"
            for movement in shared
        )
        return f"bounded rule: {' and '.join(rates)}"
    if all(port.counts_exactly for port in transfer.ports):
        return "bounded rule, as the plan asks; no other traffic was seen"
    return "bounded rule: which headers this hardware counts is not known; no other traffic was seen"


def _figures(transfer: Transfer) -> dict[str, Any]:
    total = transfer.prediction.requester + transfer.prediction.responder
    sent = [direction.sent("bytes") for direction in transfer.directions]
    beyond = None if None in sent else sum(value or 0 for value in sent) - total.bytes
    was_resent = bool(transfer.resend_signs or transfer.device_drops) and transfer.job.transport == "rc"
    sides = dict(zip(("requester", "responder"), (transfer.movements * 2)[:2], strict=True))
    return {
        "predicted": transfer.prediction.to_json(),
        "counted": {side: {name: change.value for name, change in m.traffic.items()} for side, m in sides.items()},
        "sources": {side: {name: change.source for name, change in m.traffic.items()} for side, m in sides.items()},
        "deltas": {side: movement.deltas for side, movement in sides.items()},
        "breakdown": {
            "payload": total.payload,
            "headers": total.headers,
            "padding": total.padding,
            "acknowledgements": total.acknowledgements,
            "resends": (None if beyond is None else max(0, beyond)) if was_resent else 0,
        },
        "verified_messages": transfer.records[transfer.data_end].verified,
        "lost_packets": 0,
        "seconds": round(transfer.records[0].seconds, 4),
    }
