"""A host that has fewer adapters than its peers."""

import pytest

from rdmacheck.audit import audit, parse_policy
from rdmacheck.evidence.snapshot import failed_host
from tests.unit.audit.support import card, findings, fleet, host, with_cause


def having(count, *groups, virtual=0, **fields):
    devices = {f"mlx5_{number}": card() for number in range(count)}
    devices |= {f"vf{number}": card(virtual_function=True) for number in range(virtual)}
    return host(devices, groups=list(groups), **fields)


def named(policy=None, **hosts):
    results = audit(fleet(**hosts), policy=parse_policy(policy))
    return {result.host for result in results if (result.verdict, result.cause) == ("warn", "fewer-adapters")}


@pytest.mark.parametrize("count", [0, 1, 7])
def test_a_host_with_fewer_is_named_even_beside_one_peer(count):
    assert named(a=having(8), b=having(count)) == {"b"}
    assert named(a=having(8), b=having(8), c=having(count), d=having(count)) == {"c", "d"}


def test_equal_hosts_pass_whatever_their_virtual_functions_and_what_was_left_out():
    unread = having(1, excluded=["mlx5_1", "vf0"], excluded_virtual=["vf0"])
    assert findings(audit(fleet(a=having(2), b=having(2, virtual=4), c=unread))) == set()
    assert named(a=having(2), b=having(1, virtual=4), c=failed_host("down")) == {"b"}


def test_a_few_hosts_with_more_are_pointed_out_and_nobody_is_blamed():
    results = audit(fleet(a=having(8), b=having(7), c=having(7)))
    assert findings(results) == {("warn", "uneven-adapters")}
    assert with_cause(results, "uneven-adapters").host is None


def test_a_majority_without_rdma_is_not_named_and_hides_nobody():
    assert named(a=having(8), b=having(7), c=having(0), d=having(0), e=having(0)) == {"b"}


def test_groups_say_that_it_is_meant():
    gpus = {f"gpu{number}": having(8, "site", "gpu") for number in range(3)}
    assert named(**gpus, a=having(2, "site", "storage"), b=having(2, "site", "storage")) == set()
    assert named(**gpus, a=having(2, "site", "storage"), b=having(1, "site", "storage")) == {"b"}
    assert named(**gpus, a=having(0, "site", "login")) == set()
    assert named(a=having(8), b=having(8), c=having(1, "login")) == set()
    assert named(**gpus, a=having(7, "site", "gpu", "controller")) == {"a"}


def test_a_policy_says_that_it_is_meant_only_if_its_ports_cover_the_host():
    assert named(a=having(8), b=having(7, policy={"expect": {"ports": 7}})) == set()
    assert named({"expect": {"devices": "mlx5_0", "ports": 1}}, a=having(8), b=having(7)) == {"b"}
    assert named({"expect": {"rate": 400}}, a=having(8), b=having(7)) == {"b"}
