"""Each network fault, on real guests."""

import pytest

from tests.kernel.support import Validation, revive_qp1

GUESTS = ["node1", "node2", "node3", "node4"]
#: Every check of the default plan, with one workload of each shape, and no long wait on a dead path.
WORKLOADS = [{"size": 64, "count": 128}, {"op": "write", "size": 20_000, "count": 2}, {"transport": "ud", "count": 32}]
BRIEF = {"workloads": WORKLOADS, "paths": True, "retry_count": 3}
#: These faults leave unicast alone, or leave the port out of all traffic.
BRIEFEST = {"workloads": WORKLOADS[:1]}


@pytest.mark.parametrize(
    ("fault", "node", "plan"),
    [
        ("blocked-port", "node2", BRIEF),
        ("loss", "node3", {"workloads": WORKLOADS, "paths": True}),
        ("mtu-mismatch", "node1", BRIEF),
        ("multicast-drop", "node1", BRIEFEST),
        ("multicast-duplicate", "node4", BRIEFEST),
        ("link-down", "node3", BRIEFEST),
        ("host-down", "node4", BRIEFEST),
    ],
)
def test_a_fault_gives_its_cause_and_host_and_blames_no_other(new_lab, fault, node, plan):
    new_lab.fault(fault, node)
    validation = Validation(new_lab, GUESTS, **plan)
    if fault == "link-down":
        revive_qp1(new_lab, node)
    assert validation.status == 1
    # A resend with nothing lost is only a warning, and a busy machine can cause one anywhere.
    blame = [result for result in validation.findings() if result["verdict"] != "warn"]
    assert [(result["cause"], result["host"]) for result in blame] == [(fault, node)], [r["message"] for r in blame]
    assert validation.results[0] == blame[0]
    judged = {result["details"]["from"] for result in validation.of("accounting") if result["verdict"] == "pass"}
    assert len(judged - {node}) >= 2
