"""The audit of a sweep: from a sweep, a baseline, a cabling file and a policy to results."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from rdmacheck.audit.policy.rules import Policy
from rdmacheck.audit.subnet.counters import PastReadings, check_counters, unapplied_limits
from rdmacheck.audit.subnet.findings import AtPorts, about_subnet
from rdmacheck.audit.subnet.links import LinkCheck
from rdmacheck.audit.subnet.load import Load, Ranking
from rdmacheck.audit.subnet.nodes import blind_spots, shared_addresses, unread_counters, unread_traffic
from rdmacheck.audit.subnet.reference import Expected, Reference, expected_cables
from rdmacheck.audit.subnet.rules import SubnetRules
from rdmacheck.audit.subnet.view import Link, Subnet
from rdmacheck.audit.subnet.wiring import WiringCheck, new_cables, replaced_nodes
from rdmacheck.evidence.snapshot import Snapshot
from rdmacheck.evidence.sweep import Sweep
from rdmacheck.results import Cause, Result, Verdict, worst_first
from rdmacheck.results.facts import HostsSwept
from rdmacheck.support.ibnetdiscover import Wiring
from rdmacheck.support.text import counted


@dataclass
class JudgedSweep:
    subnet: Subnet
    #: Those that could be used. The cabling file comes first.
    references: list[Reference]
    expected: list[Expected]
    past: PastReadings
    rules: SubnetRules
    ranking: Ranking
    has_unusable_baseline: bool
    #: Worst first.
    results: list[Result] = field(default_factory=list)


def audit_sweep(
    sweep: Sweep,
    baseline: Sweep | None = None,
    policy: Policy | None = None,
    now: datetime | None = None,
    *,
    cabling: Wiring | None = None,
    names: Mapping[str, str] | None = None,
    fleet: Snapshot | None = None,
) -> JudgedSweep:
    """`now` decides which waivers have expired, and `names` add to the sweep's. A wrong policy raises InputError."""
    mapped = {**(baseline.names if baseline else {}), **sweep.names, **(names or {})}
    subnet = Subnet(sweep, mapped)
    given = [Reference(Subnet.of_wiring(cabling, mapped), subnet, "cabling")] if cabling else []
    given += [Reference(Subnet(baseline, mapped), subnet, "baseline")] if baseline else []
    refusals = {reference.source: refusal for reference in given if (refusal := _refuse(reference, subnet))}
    references = [reference for reference in given if reference.source not in refusals]
    past = PastReadings(subnet, next((each.then for each in references if each.source == "baseline"), None))
    rules, load = SubnetRules(policy or Policy(), subnet, fleet), Load(subnet, past)
    judged = JudgedSweep(
        subnet, references, expected_cables(references), past, rules, load.ranking, "baseline" in refusals
    )
    findings = [*refusals.values(), *_findings(judged)]
    today = (now or datetime.now(UTC)).astimezone(UTC).date()
    results = [*(rules.waive(each, today) for each in findings), *_passes(judged, findings), *load.results()]
    judged.results = worst_first(replace(result, emulated=sweep.emulated) for result in results)
    return judged


def _refuse(reference: Reference, subnet: Subnet) -> Result | None:
    if not reference.is_of_this_subnet:
        text = f"{reference.words} has none of the sweep's nodes, so nothing is held against it. Is it the right file?"
        return about_subnet("baseline", Verdict.UNKNOWN, Cause.NO_BASELINE, text)
    if reference.source == "baseline" and reference.then.sweep.time > subnet.sweep.time:
        text = "the baseline is newer than the sweep, so nothing is held against it."
        return about_subnet("baseline", Verdict.UNKNOWN, Cause.BASELINE_NEWER, text)
    return None


def _findings(judged: JudgedSweep) -> Iterator[Result]:
    subnet, references, expected = judged.subnet, judged.references, judged.expected
    yield from shared_addresses(subnet)
    yield from WiringCheck(subnet, expected).findings()
    yield from LinkCheck(subnet, references, judged.rules).findings()
    yield from check_counters(subnet, judged.past, judged.rules)
    yield from blind_spots(subnet, expected)
    yield from unread_counters(subnet)
    yield from unread_traffic(subnet)
    for reference in references[:1]:
        yield from new_cables(subnet, expected, reference)
        yield from replaced_nodes(subnet, reference)
    yield from unapplied_limits(subnet, judged.past, judged.rules)
    yield from judged.rules.gaps(judged.past.exists)


def _passes(judged: JudgedSweep, findings: list[Result]) -> Iterator[Result]:
    """One for all the cables that have no finding, with what it leaves out."""
    subnet = judged.subnet
    at_ports = filter(None, (each.fact(AtPorts) for each in findings))
    troubled = {(port.guid, port.port) for fact in at_ports for port in fact.ports}

    def is_sound(link: Link) -> bool:
        is_read = link.is_active and all(map(subnet.has_errors_read, link.sides))
        return is_read and troubled.isdisjoint((side.node.guid, side.end.port) for side in link.sides)

    sound = list(filter(is_sound, subnet.links))
    if not sound:
        return
    switches = sum(node.kind == "switch" for node in subnet.nodes.values())
    extent = (
        f"{switches:,} switch{'' if switches == 1 else 'es'} and {counted(len(subnet.nodes) - switches, 'adapter')}"
    )
    text = f"{len(sound):,} of {counted(len(subnet.links), 'cable')} between {extent}: active, with nothing to report"
    text += " at either end." + "".join(f" {sentence}" for sentence in _scope(judged))
    hosts = sorted({side.name.host for link in sound for side in link.sides if side.name.host})
    yield about_subnet("link", Verdict.PASS, None, text, HostsSwept(hosts, len(sound)))


def _scope(judged: JudgedSweep) -> Iterator[str]:
    if judged.references:
        yield f"They were held against {' and '.join(each.words for each in judged.references)}."
    else:
        yield "With no baseline or cabling file, a cable that is missing or misplaced cannot be seen."
