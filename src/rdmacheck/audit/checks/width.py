"""Judge how many lanes an InfiniBand link has trained on."""

from collections.abc import Iterator

from rdmacheck.audit.card import AuditedPort, Card
from rdmacheck.audit.lanes import SLOWEST_BY_DESIGN
from rdmacheck.audit.policy.rules import HostRules
from rdmacheck.results import Cause, Result, Verdict

_ADVICE = "Reseat or replace the cable. If that is meant, say so with a policy's `width`."


def check_width(card: Card, port: AuditedPort, rules: HostRules) -> Iterator[Result]:
    """Unless a policy decides, the link is as wide and fast as its ends allow, and has no fewer lanes than is usual."""
    # A paste may give a rate and no state.
    is_down = port.state is not None and not port.is_active
    if is_down or card.is_software or _is_in_policy(card, port, rules):
        return
    link = f"the link to {port.stored.peer}" if port.stored.peer else "the link"
    if port.stored.could_be:
        summary = f"runs at {_running(port)} and could be {port.stored.could_be}"
    elif port.lanes == 1 and (port.stored.rate or 0) < SLOWEST_BY_DESIGN[1]:
        summary = f"runs on one lane, at {_running(port)}"
    elif port.lanes == 2 and 0 < (port.stored.rate or 0) < SLOWEST_BY_DESIGN[2]:
        summary = f"runs on two lanes, at {_running(port)}"
    else:
        return
    text = f"{link} {summary}. {_ADVICE}"
    yield port.subject.result("link", Verdict.WARN, Cause.LINK_NARROW, text, f"the link {summary}")


def _running(port: AuditedPort) -> str:
    return f"{port.stored.rate:g} Gb/s ({port.lanes}X)" if port.stored.rate else f"{port.lanes}X"


def _is_in_policy(card: Card, port: AuditedPort, rules: HostRules) -> bool:
    deciding = (each for each in rules.expect if each.width is not None or each.rate is not None)
    return any(card.is_selected(expectation.devices, port) for expectation in deciding)
