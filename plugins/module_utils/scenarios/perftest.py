"""Measure bandwidth or latency from end 0 to end 1 with perftest."""

from __future__ import annotations

import errno

from ..traffic import perftest
from ..traffic.end import End


def run(end: End) -> None:
    if not perftest.available():
        raise OSError(errno.EOPNOTSUPP, "perftest is not installed")
    job, party = end.job, end.party
    route = end.route_to(end.own_address())
    gid_index = None if route.gid is None else route.source_gid_index
    port = (job["measure"], end.port["device"], end.port["port"], gid_index)
    server_address = party.address_of(1)
    party.exchange()
    if party.index == 1:
        with perftest.Server(*port, job["size"], job["count"], job["timeout"], ":" in server_address) as server:
            party.exchange(server.tcp_port)
            party.exchange()
    else:
        tcp_port = party.exchange()[1]
        figures = perftest.run_client(*port, server_address, tcp_port, job["size"], job["count"], job["timeout"])
        end.evidence["measured"] = figures["gbps" if job["measure"] == "bandwidth" else "latency_us"]
        party.exchange()
