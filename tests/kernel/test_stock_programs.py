"""Unmodified programs between an emulated node and a real rxe guest, with each as the server."""

import pytest

from tests.lab.stock_programs import between_nodes, offering

GUEST, EMULATED = "node1", "node5"
either_way = pytest.mark.parametrize("nodes", [(GUEST, EMULATED), (EMULATED, GUEST)], ids="-serves-".join)


def address(lab, node):
    return lab.node(node).ports[0].end.addresses[0]


@either_way
def test_rc_pingpong_delivers_its_data(new_lab, nodes):
    ipv4_gid = "$(basename $(grep -l 0000:ffff: /sys/class/infiniband/rxe0/ports/1/gids/*))"
    for printed in between_nodes(new_lab, f"ibv_rc_pingpong -g {ipv4_gid} -c -e -n 8", nodes=nodes):
        assert "8 iters in" in printed
        assert "invalid data" not in printed


@either_way
def test_rping_connects_and_verifies_its_data(new_lab, nodes):
    in_a_guest = "until rdma resource show cm_id | grep -q LISTEN; do sleep 0.2; done"
    ready = offering(7174) if nodes[0] == EMULATED else in_a_guest
    client = f"rping -c -Vv -C 5 -a {address(new_lab, nodes[0])}"
    served, printed = between_nodes(new_lab, "rping -s -V -C 5", client, ready, nodes)
    assert printed.count("ping data: rdma-ping-") == 5
    assert "DISCONNECT EVENT" in served


@either_way
def test_a_port_that_nobody_listens_on_rejects(new_lab, nodes):
    refused = new_lab.run(nodes[1], f"timeout 100 rping -c -p 7175 -a {address(new_lab, nodes[0])}", check=False)
    assert "RDMA_CM_EVENT_REJECTED, error 8" in refused.stderr
