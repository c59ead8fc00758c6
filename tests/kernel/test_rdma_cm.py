"""Traffic that connects through rdma_cm: on siw, which has no other way, and on rxe, where the plan asks."""

import pytest

from tests.kernel.support import LONG_ACK_TIMEOUT, MAY_BUILD_DRIVERS, Validation, assert_exact_to_the_byte, changed
from tests.lab.support import start_lab

PAIR = ["node1", "node2"]


@pytest.fixture(scope="module")
def siw_lab(tmp_path_factory):
    with start_lab(tmp_path_factory.mktemp("siw"), backend="vm", nodes=2, profile="siw", provisioned=False) as lab:
        yield lab
        assert lab.kernel_complaints() == {}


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


@MAY_BUILD_DRIVERS
def test_on_siw_delivery_is_checked_and_the_result_says_that_counters_were_not(siw_lab):
    validation = Validation(siw_lab, PAIR)
    assert validation.status == 0, validation.findings()
    sent = [result["details"] for result in validation.findings()]
    assert {each["counters_checked"] for each in sent} == {False}
    operations = {(each["from"], each["workload"]["op"], each["workload"]["ip"]) for each in sent}
    assert {(host, *kind) for host in PAIR for kind in (("send", 6), ("write", 4), ("read", 4))} <= operations
    assert validation.verdicts("multicast") == validation.verdicts("pma") == {"skip"}


@MAY_BUILD_DRIVERS
def test_siw_fails_where_a_firewall_refuses_its_connections(siw_lab):
    chain = "add chain inet t c { type filter hook input priority 0; }"
    refuse = f"nft 'add table inet t; {chain}; add rule inet t c iifname data0 meta l4proto tcp reject with tcp reset'"
    with changed(siw_lab, "node2", refuse, "nft delete table inet t"):
        validation = Validation(siw_lab, PAIR, workloads=[{"count": 1, "from": "node1", "to": "node2"}])
    assert validation.status == 1
    assert "rdma_cm_" in validation.findings()[0]["message"]
