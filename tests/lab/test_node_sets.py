"""`-w`, over real ssh."""

from tests.lab.support import assert_every_check_passed, rdmacheck


def nodes(lab, node_set="node[1-4]"):
    return "-w", node_set, "--ssh-config", lab.ssh_config


def test_a_node_set_is_validated_with_no_inventory(lab):
    assert_every_check_passed(rdmacheck("validate", *nodes(lab, "node[1-2]"), "--format", "json"))
