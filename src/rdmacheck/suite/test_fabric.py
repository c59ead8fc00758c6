"""The default plan's checks, one test for each host, pair and group."""

import pytest

from rdmacheck.plan import Plan
from rdmacheck.testing.cluster import Cluster, Pair
from rdmacheck.testing.node import Node


def test_a_port_is_active(rdma: Node) -> None:
    states = {str(port): port.survey.link.state for port in rdma.ports()}
    assert "ACTIVE" in states.values(), f"{rdma.name} has no active RDMA port: {states or 'it has none at all'}"


def test_every_byte_is_accounted_for(rdma_pair: Pair) -> None:
    ends = {"from": rdma_pair.source, "to": rdma_pair.destination}
    workloads = [workload | ends for workload in Plan().to_json()["workloads"]]
    plan = {"workloads": workloads, "multicast": [], "pma": False}
    rdma_pair.cluster.validate(plan, hosts=list(ends.values())).assert_passed()


@pytest.mark.parametrize("group", [planned.group for planned in Plan().multicast])
def test_multicast_reaches_each_member_once(rdma_cluster: Cluster, group: str) -> None:
    rdma_cluster.multicast(group).assert_passed()


def test_pma_agrees_with_the_counters(rdma_cluster: Cluster) -> None:
    rdma_cluster.pma().assert_passed()
