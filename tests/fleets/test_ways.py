"""However the hosts are reached, the results are the same."""

import pytest

from rdmacheck.audit import audit, load_policy
from tests.fleets.ways import WAYS
from tests.lab.support import wait_until
from tests.lab.validation import findings, has_agent

every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
#: One of each scenario.
PLAN = {"workloads": [{"op": "write", "size": 10_001, "count": 4}], "multicast": [{"group": "239.192.47.91"}]}
BYTES = "cd /sys/class/infiniband/rxe0/ports/1/hw_counters && cat sent_bytes rcvd_bytes"


@pytest.fixture(scope="module")
def first_seen():
    """What the first way gave, by test. Each test also says for itself what that must be."""
    return {}


def gist(rows):
    """A PMA's message holds the port's totals, which grow from run to run."""
    place = ("check", "verdict", "cause", "host", "device", "port")
    return [(*(row[key] for key in place), row["check"] == "pma" or row["message"]) for row in rows]


@every_way
def test_a_validation_names_the_one_bad_host_and_passes_the_rest(lab, admin, way, first_seen):
    lab.fault("counter-skew", "node3")
    results = way.validate(lab, admin, PLAN)
    assert set(findings(results)) == {("fail", "counter-skew", "node3")}
    for check in "accounting", "multicast", "pma":
        passed = {row["host"] for row in results if (row["check"], row["verdict"]) == (check, "pass")}
        assert passed >= {"node1", "node5", "node6", "node7", "node8"}, check
    assert gist(results) == first_seen.setdefault("validation", gist(results))
    wait_until(lambda: not any(has_agent(lab, node) for node in ("node1", "node8")), "the agents to end")


@every_way
def test_an_audit_reads_each_hosts_own_counters_and_goes_on_past_one_that_is_cut_off(lab, admin, way, first_seen):
    up = [node for node in lab.nodes if node != "node5"]
    counted = {node: tuple(map(int, lab.run(node, BYTES).stdout.split())) for node in up}
    lab.fault("host-down", "node5")
    snapshot = way.snapshot(lab, admin)
    assert list(snapshot.hosts) == lab.nodes
    ports = {node: snapshot.hosts[node].devices["rxe0"].ports["1"] for node in up}
    assert {node: (port.tx_bytes, port.rx_bytes) for node, port in ports.items()} == counted
    assert [snapshot.hosts[node].hostname for node in up] == up
    results = [result.to_json() for result in audit(snapshot, None, load_policy())]
    assert [(verdict, host) for verdict, _, host in findings(results)] == [("unknown", "node5")]
    read = [row for row in results if row["host"] != "node5"]
    assert gist(read) == first_seen.setdefault("audit", gist(read))
