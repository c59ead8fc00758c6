"""The PMA check: a port's answer over the wire, its `counters/` files and its hw_counters tell one story.

On a quiet rxe port the answer must equal the hw_counters read before it, plus the Gets that had arrived and the
replies that had left, with bytes in units of 4. Elsewhere it must lie between the readings before and after.
"""

from collections.abc import Iterable
from typing import Any

from rdmacheck.checks.case import Case, Cause, Conclusion, Observation, interruption
from rdmacheck.evidence.movement import Movement
from rdmacheck.evidence.ports import Port
from rdmacheck.evidence.run import PmaAnswer, PmaJob, Record
from rdmacheck.prediction import predict
from rdmacheck.results import Verdict

_MAD_BYTES = 256
_DATA_UNIT = 4
#: Each PMA field, with the rxe counter that it is derived from and by what that is divided.
_FIELDS = {
    "port_xmit_packets": ("sent_pkts", 1),
    "port_xmit_data": ("sent_bytes", _DATA_UNIT),
    "port_rcv_packets": ("rcvd_pkts", 1),
    "port_rcv_data": ("rcvd_bytes", _DATA_UNIT),
}
_DEFECTS = {"zeroed_mad_header": "the answer's MAD header is all zeros, a driver defect that makes perfquery fail"}


def check_pma(case: Case, job: PmaJob) -> list[Observation]:
    records = case.records_of(job)
    asker, target = job.ends
    conclusion = interruption(job.ends, records, readings=2)
    if conclusion is None and records[0] and records[1]:
        answers = records[0].answers
        conclusion = _unanswered(case.ports[target], answers) or _compare(job, case.ports[target], records[1], answers)
        conclusion.details["answers"] = {answer.attribute: _answer_details(answer) for answer in answers}
    assert conclusion is not None
    conclusion.details |= {"from": asker.host, "to": target.host}
    return [case.observe("pma", f"{target}, asked by {asker.host}", conclusion, job.ends, job, subject=target)]


def _answer_details(answer: PmaAnswer) -> dict[str, Any]:
    return {key: getattr(answer, key) for key in ("route", "status", "fields", "saturated", "defects")}


def _unanswered(port: Port, answers: list[PmaAnswer]) -> Conclusion | None:
    # Older hardware has no extended counters, so one refusal leaves something to compare.
    failed = [answer for answer in answers if answer.status not in ("ok", "unsupported")]
    if not failed and _traffic_answer(answers):
        return None
    answer = next(iter(failed or answers[::-1]), None)
    if answer is None:
        return Conclusion(Verdict.UNKNOWN, "no Get was made.")
    text = f"the Get of {answer.attribute} by the {answer.route} route: {answer.reason}."
    if answer.status in ("timeout", "unsupported") and not (port.is_infiniband or port.counts_exactly):
        return Conclusion(Verdict.SKIP, f"{text} RoCE hardware need not answer on QP 1.")
    return Conclusion(Verdict.UNKNOWN, text)


def _traffic_answer(answers: list[PmaAnswer]) -> PmaAnswer | None:
    return next((a for a in reversed(answers) if a.status == "ok" and set(_FIELDS) <= set(a.fields)), None)


def _compare(job: PmaJob, port: Port, record: Record, answers: list[PmaAnswer]) -> Conclusion:
    answer = _traffic_answer(answers)
    assert answer is not None
    before, after = (_values(port.counters_at(reading)) for reading in record.readings)
    is_rxe = port.driver.name == "rxe"
    needed = [f"counters/{field}" for field in _FIELDS] + [f"hw_counters/{n}" for n, _ in _FIELDS.values() if is_rxe]
    if unreadable := [name for name in needed if name not in before or name not in after]:
        return Conclusion(Verdict.UNKNOWN, f"{unreadable[0]} could not be read.", culprit=port.id)
    if saturated := [field for field in _FIELDS if field in answer.saturated]:
        return Conclusion(Verdict.UNKNOWN, f"{saturated[0]} is saturated, so it proves nothing.", culprit=port.id)
    gets = sum(each.requests_sent for each in answers)
    is_quiet = not any(reading.earlier for reading in record.readings)
    is_exact = is_rxe and is_quiet and job.rule != "bounded" and gets == len(answers) and job.ends[0] != job.ends[1]
    complaints = _sysfs_disagreements(before) + _sysfs_disagreements(after) if is_rxe and is_quiet else []
    if is_exact:
        complaints += _exact_disagreements(job, Movement(port, *record.readings), before, answer, gets)
    else:
        complaints += _outside_readings(before, after, answer.fields, _FIELDS)
    for each in answers:
        complaints += _outside_readings(before, after, each.fields, ["link_downed"])
    if not complaints and not any(answer.fields[field] for field in _FIELDS):
        complaints = ["every traffic counter is zero, though the Gets themselves crossed the port"]
    if complaints:
        text = complaints[0] + (f"; {complaints[-1]}." if len(complaints) > 1 else ".")
        return Conclusion(Verdict.FAIL, text, Cause.COUNTER_SKEW, port.id, details={"disagreements": complaints})
    notes = [_DEFECTS.get(defect, defect) for defect in answer.defects]
    text = _explain_pass(answer, gets, is_exact) + "".join(f" Note: {note}." for note in notes)
    details = {"rule": "exact" if is_exact else "bounded", "notes": notes}
    if gets > len(answers):
        text += f" But {gets - len(answers)} of {gets} Gets got no answer in time."
        return Conclusion(Verdict.WARN, text, details=details)
    return Conclusion(Verdict.PASS, text, details=details)


def _values(folders: dict[str, Any]) -> dict[str, int]:
    values = {f"{folder}/{name}": v for folder, counters in folders.items() for name, v in counters["values"].items()}
    # Old mlx4 keeps the 64-bit counters, which are what the wire gives, in a folder apart.
    wide = {f"counters/{field}": values.get(f"counters_ext/{field}_64") for field in _FIELDS}
    return values | {name: value for name, value in wide.items() if value is not None}


def _sysfs_disagreements(values: dict[str, int]) -> list[str]:
    return [
        f"counters/{field} is {values[f'counters/{field}']:,} where hw_counters/{name} gives {due:,}"
        for field, (name, unit) in _FIELDS.items()
        if values[f"counters/{field}"] != (due := values[f"hw_counters/{name}"] // unit)
    ]


def _exact_disagreements(
    job: PmaJob, movement: Movement, before: dict[str, int], answer: PmaAnswer, gets: int
) -> list[str]:
    mad_bytes = predict("ud", "send", _MAD_BYTES, 1, 4096, job.ip).requester.bytes
    complaints = []
    for field, (name, unit) in _FIELDS.items():
        each = mad_bytes if unit == _DATA_UNIT else 1
        # The answer includes its own Get, and not itself.
        counted = gets if "rcv" in field else gets - 1
        due = (before[f"hw_counters/{name}"] + counted * each) // unit
        if answer.fields[field] != due:
            complaints.append(f"the wire gives {field} {answer.fields[field]:,} where hw_counters give {due:,}")
        if (growth := movement.deltas.get(f"hw_counters/{name}", 0)) != gets * each:
            complaints.append(f"{gets} Gets moved {name} by {growth:,}, not {gets * each:,}")
    return complaints


def _outside_readings(
    before: dict[str, int], after: dict[str, int], fields: dict[str, int], names: Iterable[str]
) -> list[str]:
    readings = {name: (before.get(f"counters/{name}"), after.get(f"counters/{name}")) for name in names}
    return [
        f"the wire gives {name} {fields[name]:,} where counters/ gave {first:,} before and {last:,} after"
        for name, (first, last) in readings.items()
        if name in fields and first is not None and last is not None and not first <= fields[name] <= last
    ]


def _explain_pass(answer: PmaAnswer, gets: int, is_exact: bool) -> str:
    sent, received = (answer.fields[field] * _DATA_UNIT for field in ("port_xmit_data", "port_rcv_data"))
    agreement = "counters/ and hw_counters agree exactly" if is_exact else "lies between two readings of counters/"
    subject = f"the wire ({answer.route} route){',' if is_exact else ''}"
    return f"{sent:,} bytes sent and {received:,} received; {subject} {agreement}, allowing for {gets} Gets."
