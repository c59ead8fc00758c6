"""End 0 asks end 1's performance management agent for its counters, between two readings of both ports."""

from __future__ import annotations

from .pma import PmaClient
from .scenario import End

#: The extended counters come last, so that they include the earlier Gets and can never be all zero.
_ATTRIBUTES = ("class_port_info", "port_counters", "port_counters_extended")


def run_pma(end: End) -> None:
    target = end.party.exchange(end.own_address())[1]
    end.read_counters()
    if end.party.index == 0:
        answers = end.evidence["answers"] = []
        route, timeout = end.job.get("route", "auto"), end.job.get("answer_seconds", 2.0)
        with PmaClient(end.port["device"], end.port["port"], route, timeout) as client:
            for attribute in _ATTRIBUTES:
                answers.append(client.get(attribute, end.route_to(target), end.job["ends"][1]["port"]))
                if answers[-1]["status"] not in ("ok", "unsupported"):
                    break
    end.party.exchange()
    end.read_counters()
