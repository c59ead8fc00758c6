"""The facts and the words of PMA results."""

from collections.abc import Hashable
from typing import Any, Literal

from rdmacheck.counters.readings import BYTES_PER_WORD
from rdmacheck.evidence.run import PmaAnswer
from rdmacheck.results import Fact, Result
from rdmacheck.results.folding import Foldable, where
from rdmacheck.scenarios.pma.inquiry import Inquiry

_DEFECTS = {"zeroed_mad_header": "the answer's MAD header is all zeros, a driver defect that makes perfquery fail"}
OTHER_TOTALS = "the wire and counters/ have different totals, as after a reset, and one answer shows no growth."
_SHOWN = ("route", "status", "fields", "saturated", "defects")
_ONE_AGREES = {
    "exact": "the wire ({} route), counters/ and hw_counters agree exactly",
    "bounded": "the wire ({} route) lies between two readings of counters/",
    "growth": "the wire ({} route) grew as counters/ did",
}
_ALL_AGREE = {
    "exact": "the counters that other hosts get over the wire are exactly the port's own",
    "bounded": "the counters that other hosts get over the wire lie between two readings of the port's own",
    "growth": "the counters that other hosts get over the wire grew as the port's own did",
}


class Answers(Fact, frozen=True):
    answers: list[PmaAnswer]

    def to_json(self) -> dict[str, Any]:
        return {"answers": {each.attribute: {key: getattr(each, key) for key in _SHOWN} for each in self.answers}}

    def evidence(self, result: Result) -> list[str]:
        return [f"{answer.attribute}: {answer.fields}" for answer in self.answers]


class Disagreements(Fact, frozen=True):
    disagreements: list[str]

    def __str__(self) -> str:
        first, *others = self.disagreements
        return "; ".join([first, *others[-1:]]) + "."


class Agreement(Foldable, frozen=True):
    rule: Literal["exact", "bounded", "growth"]
    notes: list[str]

    @property
    def note_sentences(self) -> str:
        return "".join(f" Note: {note}." for note in self.notes)

    def likeness(self, result: Result) -> Hashable:
        return self.rule, tuple(self.notes)

    def shorten(self, result: Result) -> str:
        return self.summarise([result])

    def summarise(self, group: list[Result]) -> str:
        return f"{where(group)}: {_ALL_AGREE[self.rule]}.{self.note_sentences}"


def agreement(inquiry: Inquiry, answer: PmaAnswer) -> Agreement:
    notes = [_DEFECTS.get(defect, defect) for defect in answer.defects]
    if inquiry.earlier_like(answer):
        return Agreement("growth", notes)
    return Agreement("exact" if inquiry.is_exact else "bounded", notes)


def agreed(inquiry: Inquiry, answer: PmaAnswer, found: Agreement) -> str:
    sent = answer.fields["port_xmit_data"] * BYTES_PER_WORD
    received = answer.fields["port_rcv_data"] * BYTES_PER_WORD
    how = f"{_ONE_AGREES[found.rule].format(answer.route)}, allowing for {inquiry.gets} Gets"
    return f"{sent:,} bytes sent and {received:,} received; {how}.{found.note_sentences}"


def repeated_gets(inquiry: Inquiry) -> str:
    return f"But {inquiry.unanswered_gets} of {inquiry.gets} Gets got no answer in time."


def unanswered(answer: PmaAnswer) -> str:
    return f"the Get of {answer.attribute} by the {answer.route} route: {answer.reason}."


def not_asked(answer: PmaAnswer) -> str:
    """Without the advice to become root, which this user cannot take."""
    return f"not checked, since {str(answer.reason).partition(': ')[0]}"
