"""What a run of probes covered, and what it could not have seen."""

import math
from collections import Counter

from rdmacheck.scenarios.paths.avoided import leaves_of_unknown_uplinks
from rdmacheck.scenarios.paths.fabric import Fabric
from rdmacheck.scenarios.paths.facts import Coverage


def coverage_of(fabric: Fabric) -> Coverage:
    flows = [crossing.flow for crossing in fabric.crossings]
    pairs = sorted({tuple(sorted(flow.pair)) for flow in flows})
    ports_by_rail = Counter(fabric.rail_of_port.values())
    met = {switch for crossing in fabric.crossings for switch in crossing.route}
    return Coverage(
        pairs=len(pairs),
        probed_pairs=[(str(one), str(other)) for one, other in pairs],
        rail_pairs_probed=sum(fabric.rail_of_port[one] == fabric.rail_of_port[other] for one, other in pairs),
        rail_pairs=sum(math.comb(ports, 2) for ports in ports_by_rail.values()),
        flows=len(flows),
        datagrams=sum(flow.job.count for flow in flows),
        links_crossed=len(fabric.links),
        links_known=len(fabric.known_links),
        untraced_flows=sum(None in crossing.route for crossing in fabric.crossings),
        spines=sorted(fabric.spines),
        unmet_switches=sorted(fabric.settings.switches.keys() - met),
        leaves_of_unknown_uplinks=leaves_of_unknown_uplinks(fabric),
    )
