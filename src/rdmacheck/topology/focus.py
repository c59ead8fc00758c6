"""The pairs of a run that has a focus."""

from collections import Counter

from rdmacheck.counters.port import PortId
from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.plan.focus import Focus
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
    suspect_hosts = {each.host for each in focus.suspects}
    uses = Counter(port for pair in pairs for port in pair)

    def choose_peer(suspect: SurveyedPort) -> SurveyedPort:
        def doubt(port: SurveyedPort) -> tuple[bool, bool, int]:
            # Within one subnet no uplink can take the blame.
            return port.id.host in suspect_hosts, port.subnet(4) != suspect.subnet(4), uses[port]

        peer = min((port for port in rail if port is not suspect), key=doubt, default=suspect)
        uses[peer] += 1
        return peer

    for port in rail:
        if not any(each.covers(port.id.host, port.id.device, port.id.port) for each in focus.suspects):
            continue
        if not any(requester is port for requester, _ in pairs):
            pairs.append((port, choose_peer(port)))
        if not any(responder is port for _, responder in pairs):
            pairs.append((choose_peer(port), port))
    return pairs
