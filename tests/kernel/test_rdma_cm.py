"""Traffic on rxe that connects through rdma_cm, because the plan asks."""

from tests.kernel.support import LONG_ACK_TIMEOUT, Validation, assert_exact_to_the_byte, changed

PAIR = ["node1", "node2"]


def test_rxe_is_still_exact_to_the_byte_and_its_group_is_joined(new_lab):
    workloads = [{"op": "send_imm", "size": 3000, "mtu": 1024, "ip": "both"}, {"op": "read"}, {"op": "fetch_add"}]
    plan = {"workloads": workloads, "multicast": [{"group": "239.192.0.9"}], "pma": False, **LONG_ACK_TIMEOUT}
    validation = Validation(new_lab, PAIR, connect="rdma_cm", **plan)
    validation.assert_passed()
    assert_exact_to_the_byte(validation.of("accounting"))
    assert validation.verdicts("multicast") == {"pass"}


def test_a_host_without_rdma_cm_is_unknown_and_told_what_to_load(new_lab):
    hide, restore = "mv /dev/infiniband/rdma_cm /dev/hidden", "mv /dev/hidden /dev/infiniband/rdma_cm"
    with changed(new_lab, "node2", hide, restore):
        plan = {"workloads": [{"count": 1}], "multicast": [], "pma": False}
        validation = Validation(new_lab, PAIR, connect="rdma_cm", **plan)
    assert validation.status == 3
    assert "load the rdma_ucm module" in validation.findings()[0]["message"]
