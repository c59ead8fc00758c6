"""Each network fault, on real guests, under the default plan."""

import pytest

from tests.kernel.support import Validation

GUESTS = ["node1", "node2", "node3", "node4"]


@pytest.mark.parametrize(
    ("fault", "node"),
    [
        ("blocked-port", "node2"),
        ("loss", "node3"),
        ("mtu-mismatch", "node1"),
        ("multicast-drop", "node1"),
        ("multicast-duplicate", "node4"),
        ("link-down", "node3"),
        ("host-down", "node4"),
    ],
)
def test_a_fault_gives_its_cause_and_host_and_blames_no_other(new_lab, fault, node):
    new_lab.fault(fault, node)
    validation = Validation(new_lab, GUESTS)
    assert validation.status == 1
    # A resend with nothing lost is only a warning, and a busy machine can cause one anywhere.
    blame = [result for result in validation.findings() if result["verdict"] != "warn"]
    assert [(result["cause"], result["host"]) for result in blame] == [(fault, node)], [r["message"] for r in blame]
    assert validation.results[0] == blame[0]
    judged = {result["details"]["from"] for result in validation.of("accounting") if result["verdict"] == "pass"}
    assert len(judged - {node}) >= 2
