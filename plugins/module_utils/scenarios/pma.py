"""End 0 asks end 1's performance management agent for its counters, between two readings of both ports."""

from __future__ import annotations

from typing import Any

from ..pma.client import PmaClient
from ..traffic.end import End

#: The extended counters come last, so that they include the earlier Gets and can never be all zero.
_ATTRIBUTES = ("class_port_info", "port_counters", "port_counters_extended")
#: rxe counts a reply only after sending it, so a Get that follows at once can find the last reply uncounted.
_SECONDS_BETWEEN_GETS = 0.02


def run(end: End) -> None:
    target = end.party.exchange(end.own_address())[1]
    end.read_counters()
    if end.party.index == 0:
        _ask(end, target)
    else:
        for _unused in _attributes(end):
            _let_target_catch_up(end)
    end.read_counters()


def _attributes(end: End) -> tuple[str, ...]:
    return _ATTRIBUTES + _ATTRIBUTES[-1:] if end.job.get("asks_twice") else _ATTRIBUTES


def _ask(end: End, target: dict[str, Any]) -> None:
    answers: list[dict[str, Any]] = []
    end.evidence["answers"] = answers
    route, timeout = end.job.get("route", "auto"), end.job.get("answer_seconds", 2.0)
    with PmaClient(end.port["device"], end.port["port"], route, timeout, pkey_index=end.pkey_index) as client:
        for attribute in _attributes(end):
            if all(answer["status"] in ("ok", "unsupported") for answer in answers):
                with end.party.waiting():
                    answers.append(client.get(attribute, end.route_to(target), end.job["ends"][1]["port"]))
            _let_target_catch_up(end)


def _let_target_catch_up(end: End) -> None:
    """The target does the waiting: a pause on the asker would prove nothing of a guest that is not being run."""
    end.party.exchange()
    if end.party.index == 1:
        end.party.pause(_SECONDS_BETWEEN_GETS)
    end.party.exchange()
