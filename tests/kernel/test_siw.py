"""Traffic on software iWARP, which connects only through rdma_cm."""

import pytest

from tests.kernel.support import MAY_BUILD_DRIVERS, Validation, changed
from tests.lab.support import start_lab

pytestmark = [pytest.mark.own_guests, MAY_BUILD_DRIVERS]
PAIR = ["node1", "node2"]


@pytest.fixture(scope="module")
def siw_lab(tmp_path_factory):
    with start_lab(tmp_path_factory.mktemp("siw"), backend="vm", nodes=2, profile="siw", provisioned=False) as lab:
        yield lab
        assert lab.kernel_complaints() == {}


def test_on_siw_delivery_is_checked_and_the_result_says_that_counters_were_not(siw_lab):
    validation = Validation(siw_lab, PAIR)
    assert validation.status == 0, validation.findings()
    sent = [result["details"] for result in validation.findings()]
    assert {each["counters_checked"] for each in sent} == {False}
    operations = {(each["from"], each["workload"]["op"], each["workload"]["ip"]) for each in sent}
    assert {(host, *kind) for host in PAIR for kind in (("send", 6), ("write", 4), ("read", 4))} <= operations
    assert validation.verdicts("multicast") == validation.verdicts("pma") == {"skip"}


def test_siw_fails_where_a_firewall_refuses_its_connections(siw_lab):
    chain = "add chain inet t c { type filter hook input priority 0; }"
    refuse = f"nft 'add table inet t; {chain}; add rule inet t c iifname data0 meta l4proto tcp reject with tcp reset'"
    with changed(siw_lab, "node2", refuse, "nft delete table inet t"):
        validation = Validation(siw_lab, PAIR, workloads=[{"count": 1, "from": "node1", "to": "node2"}])
    assert validation.status == 1
    assert "rdma_cm_" in validation.findings()[0]["message"]
