"""The pairs of a run that has a focus."""

from collections import Counter, defaultdict

from rdmacheck.counters.port import PortId
from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.plan.focus import Focus, Suspect
from rdmacheck.topology.partners import Partners
from rdmacheck.topology.rails import Rail

Pair = tuple[SurveyedPort, SurveyedPort]


def named_ports(focus: Focus) -> set[PortId]:
    """Those that it names one by one, and not through their hosts."""
    ports = {PortId(*end) for pair in focus.pairs for end in pair}
    return ports | {PortId(each.host, each.device, each.port) for each in focus.suspects if each.device and each.port}


def focused_pairs(focus: Focus, rail: Rail) -> list[Pair]:
    """The pairs that it names, and enough more for each suspect to send to a peer and to get from one."""
    by_id = {port.id: port for port in rail}
    named = [(PortId(*one), PortId(*other)) for one, other in focus.pairs]
    pairs = [(by_id[one], by_id[other]) for one, other in named if one in by_id and other in by_id]
    suspects: dict[str, list[Suspect]] = defaultdict(list)
    for each in focus.suspects:
        suspects[each.host].append(each)
    uses = Counter(port.id for pair in pairs for port in pair)
    peers = Partners(rail, 4, lambda port: ((port.id.host in suspects,), ()), uses)
    requesters, responders = {pair[0] for pair in pairs}, {pair[1] for pair in pairs}

    def add(requester: SurveyedPort, responder: SurveyedPort) -> None:
        pairs.append((requester, responder))
        requesters.add(requester)
        responders.add(responder)

    for port in rail:
        if not any(each.covers(port.id.host, port.id.device, port.id.port) for each in suspects.get(port.id.host, ())):
            continue
        if port not in requesters:
            add(port, peers.choose(port))
        if port not in responders:
            add(peers.choose(port), port)
    return pairs
