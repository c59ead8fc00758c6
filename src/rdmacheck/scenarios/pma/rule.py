"""A port's answer over the wire, its `counters/` files and its hw_counters must tell one story."""

from collections.abc import Iterable, Iterator

from rdmacheck.checks.case import Conclusion
from rdmacheck.checks.unfinished import Omitted
from rdmacheck.evidence.run import PmaAnswer
from rdmacheck.results import Cause, Verdict
from rdmacheck.scenarios.pma import wording
from rdmacheck.scenarios.pma.inquiry import FIELD_NAMES, Inquiry, mads


def judge(inquiry: Inquiry) -> Conclusion:
    """The port answered, its counters can be read, they agree with the answer, and no Get had to be repeated."""
    answer, port = inquiry.traffic_answer, inquiry.port.id
    if not inquiry.answers:
        return Conclusion(Verdict.UNKNOWN, "no Get was made.")
    for each in inquiry.answers:
        # Older hardware has no extended counters, so one refusal leaves something to compare.
        if each.status not in ("ok", "unsupported"):
            return _unanswered(inquiry, each)
    if answer is None:
        return _unanswered(inquiry, inquiry.answers[-1])
    if blind_spot := _blind_spot(inquiry, answer):
        return Conclusion(Verdict.UNKNOWN, blind_spot, culprit=port)
    if complaints := list(_disagreements(inquiry, answer)) or _all_zero(answer):
        found = wording.Disagreements(complaints)
        return Conclusion(Verdict.FAIL, str(found), Cause.COUNTER_SKEW, port, facts=(found,))
    if _has_other_totals(inquiry, answer):
        return Conclusion(Verdict.WARN, wording.OTHER_TOTALS)
    agreement = wording.agreement(inquiry, answer)
    text = wording.agreed(inquiry, answer, agreement)
    if inquiry.unanswered_gets > 0:
        return Conclusion(Verdict.WARN, f"{text} {wording.repeated_gets(inquiry)}", facts=(agreement,))
    return Conclusion(Verdict.PASS, text, facts=(agreement,))


def _unanswered(inquiry: Inquiry, answer: PmaAnswer) -> Conclusion:
    must_answer = inquiry.port.is_infiniband or inquiry.port.can.answers_pma_on_qp1
    if answer.status in ("timeout", "unsupported") and not must_answer:
        return Conclusion(Verdict.SKIP, f"{wording.unanswered(answer)} RoCE hardware need not answer on QP 1.")
    if answer.status == "unavailable" and inquiry.job.is_optional:
        port, reason = inquiry.port.id, wording.not_asked(answer)
        return Conclusion(Verdict.SKIP, f"{reason}.", facts=(Omitted(reason, [port.host], None, [port.place]),))
    return Conclusion(Verdict.UNKNOWN, wording.unanswered(answer))


def _blind_spot(inquiry: Inquiry, answer: PmaAnswer) -> str | None:
    files = [f"counters/{name}" for name in FIELD_NAMES]
    for path in (*files, *inquiry.mirrored.values()):
        if path not in inquiry.before or path not in inquiry.after:
            return f"{path} could not be read."
    for name in FIELD_NAMES:
        if name in answer.saturated:
            return f"{name} is saturated, so it proves nothing."
    return None


def _disagreements(inquiry: Inquiry, answer: PmaAnswer) -> Iterator[str]:
    if inquiry.port.is_infiniband:
        # Firmware answers the wire and the driver answers sysfs, and a reset of either parts their totals.
        yield from _growth_outside_readings(inquiry, answer)
        return
    if inquiry.is_quiet:
        yield from _files_against_mirrored(inquiry, inquiry.before)
        yield from _files_against_mirrored(inquiry, inquiry.after)
    if inquiry.is_exact:
        yield from _answer_against_mirrored(inquiry, answer)
    else:
        yield from _outside_readings(inquiry, answer, FIELD_NAMES)
    for each in inquiry.answers:
        yield from _outside_readings(inquiry, each, ["link_downed"])


def _files_against_mirrored(inquiry: Inquiry, values: dict[str, int]) -> Iterator[str]:
    for field, path in inquiry.mirrored.items():
        seen, due = values[f"counters/{field.name}"], values[path] // field.unit
        if seen != due:
            yield f"counters/{field.name} is {seen:,} where {path} gives {due:,}"


def _answer_against_mirrored(inquiry: Inquiry, answer: PmaAnswer) -> Iterator[str]:
    """The answer is the reading before it, plus the Gets that had arrived and the replies that had left."""
    gets = inquiry.gets
    # The answer includes its own Get, and not itself.
    counted = {"rx": gets, "tx": gets - 1}
    for field, path in inquiry.mirrored.items():
        side, unit = field.figure.split("_")
        each = mads(1, inquiry.job.ip).amount(unit)
        due = (inquiry.before[path] + counted[side] * each) // field.unit
        if answer.fields[field.name] != due:
            yield f"the wire gives {field.name} {answer.fields[field.name]:,} where hw_counters give {due:,}"
        growth = inquiry.after[path] - inquiry.before[path]
        if growth != gets * each:
            yield f"{gets} Gets moved {path.partition('/')[2]} by {growth:,}, not {gets * each:,}"


def _outside_readings(inquiry: Inquiry, answer: PmaAnswer, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        seen = answer.fields.get(name)
        first, last = inquiry.before.get(f"counters/{name}"), inquiry.after.get(f"counters/{name}")
        if seen is not None and first is not None and last is not None and not first <= seen <= last:
            yield f"the wire gives {name} {seen:,} where counters/ gave {first:,} before and {last:,} after"


def _growth_outside_readings(inquiry: Inquiry, answer: PmaAnswer) -> Iterator[str]:
    """Between two answers one Get and one reply crossed the port, and no more than between the readings."""
    earlier = inquiry.earlier_like(answer)
    if earlier is None:
        return
    for name in FIELD_NAMES:
        seen = answer.fields[name] - earlier.fields.get(name, 0)
        most = inquiry.after[f"counters/{name}"] - inquiry.before[f"counters/{name}"]
        if not 0 < seen <= most:
            yield f"between two Gets the wire's {name} grew by {seen:,}, where counters/ allows 1 to {most:,}"


def _has_other_totals(inquiry: Inquiry, answer: PmaAnswer) -> bool:
    """And no growth to compare in their place."""
    return inquiry.earlier_like(answer) is None and any(_outside_readings(inquiry, answer, FIELD_NAMES))


def _all_zero(answer: PmaAnswer) -> list[str]:
    if any(answer.fields[name] for name in FIELD_NAMES):
        return []
    return ["every traffic counter is zero, though the Gets themselves crossed the port"]
