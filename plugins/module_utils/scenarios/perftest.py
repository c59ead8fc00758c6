"""Measure bandwidth or latency from end 0 to end 1 with perftest."""

from __future__ import annotations

import errno

from ..traffic import perftest
from ..traffic.end import End


def run(end: End) -> None:
    with end.party.waiting():
        if not perftest.available():
            raise OSError(errno.EOPNOTSUPP, "perftest is not installed")
        _measure(end)


def _measure(end: End) -> None:
    job, party = end.job, end.party
    route = end.route_to(party.exchange(end.own_address())[1 - party.index])
    gid_index = None if route.gid is None else route.source_gid_index
    port = (job["measure"], end.port["device"], end.port["port"], gid_index)
    server_address = party.address_of(1)
    work = (job["size"], job["count"], job["timeout"])
    path = perftest.Path(route.traffic_class, route.service_level, end.pkey_index)
    if party.index == 1:
        with perftest.Server(*port, *work, ":" in server_address, path, job.get("tcp_port", 0)) as server:
            party.exchange(server.tcp_port)
            party.exchange()
    else:
        figures = perftest.run_client(*port, server_address, party.exchange()[1], *work, path)
        end.evidence["measured"] = figures["gbps" if job["measure"] == "bandwidth" else "latency_us"]
        party.exchange()
