"""What happened to a port between two rounds of a soak, when no agent was watching."""

from collections.abc import Iterator

from rdmacheck.checks.case import Case, Conclusion, Observation
from rdmacheck.checks.diagnosis import diagnose
from rdmacheck.counters.port import PortId, is_active
from rdmacheck.evidence.run import Link, Run
from rdmacheck.results import Cause, Result, Verdict

Links = dict[PortId, Link]


def last_links(run: Run) -> Links:
    """Each port's state when the run ended."""
    return {
        PortId(name, survey.device, survey.port): link
        for name, host in run.hosts.items()
        for survey, link in zip(host.ports, host.links, strict=False)
    }


def check_between(earlier: Links, run: Run) -> list[Result]:
    """A port that is up at the end of one round and the start of the next stayed up, on the same device."""
    case = Case(run)
    return diagnose(case, list(_changes(earlier, case)))


def _changes(earlier: Links, case: Case) -> Iterator[Observation]:
    for port_id, port in case.ports.items():
        before, now = earlier.get(port_id), port.survey.link
        if before is None or not (is_active(before.state) and port.is_active):
            continue
        if now.instance != before.instance:
            cause, text = Cause.DEVICE_RESET, "its device was made anew between two rounds."
        elif now.downs > before.downs:
            cause, text = Cause.LINK_FLAP, "the link went down and came back between two rounds."
        else:
            continue
        yield case.observe("link", str(port), Conclusion(Verdict.FAIL, text, cause, port_id), [port_id])
