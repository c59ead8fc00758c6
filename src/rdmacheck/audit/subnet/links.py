"""Judge each cable's state, and its width and speed."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from rdmacheck.audit.subnet.findings import Against, about_cable, about_ports
from rdmacheck.audit.subnet.reference import Expected, Reference
from rdmacheck.audit.subnet.rules import SubnetRules
from rdmacheck.audit.subnet.view import Link, Rate, Subnet
from rdmacheck.evidence.sweep import Socket
from rdmacheck.results import Cause, Result, Verdict
from rdmacheck.support.text import counted

_FEWEST_ALIKE = 3
_MAJORITY = 2 / 3
_DIGITS = re.compile(r"\d+")


class LinkCheck:
    """The first of these judges a rate: the policy, the baseline, the cabling file, and cables that are like it."""

    def __init__(self, subnet: Subnet, references: list[Reference], rules: SubnetRules) -> None:
        self._subnet, self._rules = subnet, rules
        self._expected: dict[frozenset[Socket], dict[str, Expected]] = defaultdict(dict)
        for reference in references:
            for cable in reference.cables:
                self._expected[frozenset(cable.sockets)][cable.source] = cable
        self._circles = {link: _circles(link) for link in subnet.links}
        self._tallies: dict[Hashable, Counter[Rate]] = defaultdict(Counter)
        for link, circles in self._circles.items():
            if rate := link.rate:
                for circle in circles:
                    self._tallies[circle][rate] += 1

    def findings(self) -> Iterator[Result]:
        links = self._subnet.links
        is_managed = any(link.is_active for link in links)
        if links and not is_managed:
            text = f"None of the {counted(len(links), 'cable')} is active, so the subnet has no manager."
            advice = " Check that opensm, UFM or a switch's own manager is running."
            yield about_ports([], None, "link", Verdict.FAIL, Cause.INACTIVE, text + advice)
        for link in links:
            expected = self._expected.get(frozenset(side.socket for side in link.sides), {})
            if is_managed and not link.is_active:
                yield _inactive(link, expected)
            if finding := self._rate(link, expected):
                yield finding

    def _rate(self, link: Link, expected: dict[str, Expected]) -> Result | None:
        rate = link.rate
        if rate is None:
            text = "its width or its speed is one that this rdmacheck does not know, so its rate is not judged."
            return about_cable(link, "link", Verdict.UNKNOWN, Cause.NO_RATE, text)
        least, fewest_lanes = self._rules.least_rate(link), self._rules.least_width(link)
        if fewest_lanes is not None and rate.width < fewest_lanes:
            text = f"it runs at {rate}, and the policy expects {counted(fewest_lanes, 'lane')}."
            return about_cable(link, "expect", Verdict.FAIL, Cause.WRONG_WIDTH, text, Against("policy"))
        if least is not None and rate.gigabits < least:
            text = f"it runs at {rate}, and the policy expects {least:g} Gb/s."
            return about_cable(link, "expect", Verdict.FAIL, Cause.WRONG_RATE, text, Against("policy"))
        earlier = expected["baseline"].link.rate if "baseline" in expected else None
        if earlier and rate.gigabits < earlier.gigabits:
            text = f"it runs at {rate}, and ran at {earlier} in the baseline."
            return about_cable(link, "link", Verdict.FAIL, Cause.RATE_FELL, text, Against("baseline"))
        if least is not None:
            return None
        written = expected["cabling"].link.rate if "cabling" in expected else None
        if written and rate.gigabits < written.gigabits:
            text = f"it runs at {rate}, and the cabling file has {written}."
            return about_cable(link, "expect", _severity(rate, written), Cause.ODD_RATE, text, Against("cabling"))
        if written is None and (odd := self._odd_one_out(link, rate)):
            return odd
        # Its like may have lost lanes too, and a cabling file may have been saved after the fault.
        if rate.has_lost_lanes and fewest_lanes is None:
            text = f"it runs on only {counted(rate.width, 'lane')}, at {rate}."
            return about_cable(link, "link", Verdict.WARN, Cause.LINK_NARROW, text)
        return None

    def _odd_one_out(self, link: Link, rate: Rate) -> Result | None:
        tallies = (self._tallies[circle] for circle in self._circles[link])
        tally = next((each for each in tallies if each.total() >= _FEWEST_ALIKE), None)
        if tally is None or len(tally) == 1:
            return None
        usual, agreeing = tally.most_common(1)[0]
        if agreeing < _MAJORITY * tally.total() or rate.gigabits >= usual.gigabits:
            return None
        text = f"it runs at {rate}, where {agreeing:,} of {tally.total():,} cables like it run at {usual}."
        return about_cable(link, "link", _severity(rate, usual), Cause.ODD_RATE, text)


def _severity(rate: Rate, wanted: Rate) -> Verdict:
    """A split port or an older cable is slower by design. One lane is what a link falls back to."""
    return Verdict.FAIL if rate.has_lost_lanes and rate.width == 1 < wanted.width else Verdict.WARN


def _circles(link: Link) -> tuple[Hashable, Hashable]:
    """Cables between the same models and to hosts whose names differ only in their numbers; then without the hosts."""
    models = tuple(sorted((side.node.kind, side.node.device_id) for side in link.sides))
    return (models, _DIGITS.sub("", link.sides[0].name.host or "")), models


def _inactive(link: Link, expected: dict[str, Expected]) -> Result:
    text = f"the link is up and {link.cable.state}, not ACTIVE, so it carries no data."
    advice = " Read the subnet manager's log."
    was_active = any(cable.source == "cabling" or cable.link.is_active for cable in expected.values())
    verdict = Verdict.FAIL if was_active else Verdict.WARN
    # It is the manager that makes a link active.
    return about_cable(link, "link", verdict, Cause.INACTIVE, text + advice, is_own_fault=False)
