"""Judge one transfer that ran to its end."""

from dataclasses import replace

from rdmacheck.checks.case import Conclusion
from rdmacheck.evidence.movement import Movement
from rdmacheck.results import Verdict
from rdmacheck.results.facts import Duration, Loss
from rdmacheck.scenarios.transfer import wording
from rdmacheck.scenarios.transfer.bounded_rule import judge_within_bounds
from rdmacheck.scenarios.transfer.exact_rule import judge_exactly
from rdmacheck.scenarios.transfer.facts import Sensitivity, account_of, smallest_error
from rdmacheck.scenarios.transfer.stream_rule import judge_stream
from rdmacheck.scenarios.transfer.witnesses import Transfer

_RULES = {"exact": judge_exactly, "bounded": judge_within_bounds}


def judge(transfer: Transfer, recovered_loss: Verdict) -> Conclusion:
    """The counters can be read, they meet the transfer's rule, and no error counter grew meanwhile."""
    seconds = Duration(round(transfer.records[0].seconds, 4))
    if transfer.ports[0].is_iwarp:
        return judge_stream(transfer).with_facts(seconds)
    conclusion = _without_counters(transfer) or _by_rule(transfer)
    for fact in conclusion.facts:
        if isinstance(fact, Loss) and fact.recovered:
            conclusion = replace(conclusion, verdict=recovered_loss)
    return replace(conclusion, facts=(account_of(transfer), Loss(0), seconds, *conclusion.facts))


def _without_counters(transfer: Transfer) -> Conclusion | None:
    """A counter that should be there and is not can never give a pass."""
    if transfer.job.is_loopback and transfer.is_delivered and not transfer.ports[0].can.counts_loopback:
        return Conclusion(Verdict.SKIP, "every message arrived intact, but hardware need not count its loopback.")
    for movement in transfer.movements:
        blind_spot = _blind_spot(movement)
        if blind_spot and not transfer.is_delivered:
            return Conclusion(Verdict.FAIL, f"{wording.undelivered(transfer)}; {blind_spot}.")
        if blind_spot:
            text = f"every message arrived intact, but {blind_spot}."
            return Conclusion(Verdict.UNKNOWN, text, culprit=movement.port.id)
    return None


def _blind_spot(movement: Movement) -> str | None:
    for change in movement.traffic.values():
        if change.problem:
            return f"on {movement.port}, {change.source} {change.problem}"
    if movement.traffic["tx_packets"].value is None or movement.traffic["rx_packets"].value is None:
        return f"{movement.port} has no packet counters that rdmacheck knows"
    return None


def _by_rule(transfer: Transfer) -> Conclusion:
    conclusion = _RULES[transfer.rule](transfer)
    conclusion = replace(conclusion, facts=(Sensitivity(smallest_error(transfer)), *conclusion.facts))
    if conclusion.verdict is Verdict.PASS and transfer.other_errors:
        return replace(conclusion, verdict=Verdict.WARN, text=f"{conclusion.text} {wording.errors_grew(transfer)}")
    if conclusion.verdict is not Verdict.PASS and transfer.rule == "bounded":
        return replace(conclusion, text=f"{conclusion.text} ({wording.why_bounded(transfer)})")
    return conclusion
