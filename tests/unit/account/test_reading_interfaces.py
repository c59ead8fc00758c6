"""Which interfaces count towards a host's ordinary IP traffic."""

import pytest

from tests.unit.audit.support import read_tree

ADAPTER = {"device/vendor": "0x15b3"}
VETH = {}
DEFAULT_ROUTE = {"proc/net/route": "Iface\tDestination\tGateway\neth0\t00000000\t0100000A"}


def tree(**interfaces):
    files = {"class/net/lo/type": 772, "class/net/lo/statistics/tx_bytes": 9}
    for name, own in interfaces.items():
        own = {"type": 1, "ifindex": 2, "statistics/tx_bytes": 5, **own}
        files |= {f"class/net/{name}/{path}": content for path, content in own.items()}
    return files


def network(root, files, **options):
    return read_tree(root, files, **options).hosts["localhost"].network


@pytest.mark.parametrize(
    ("files", "counted"),
    [
        (
            tree(eno1=ADAPTER, eno2=ADAPTER, bond0={"lower_eno1/type": 1}, vlan7={"lower_bond0/type": 1}),
            ["eno1", "eno2"],
        ),
        (tree(eno1=ADAPTER, docker0={"uevent": "DEVTYPE=bridge"}, veth1=VETH, wg0={"type": 65534}), ["eno1"]),
        (tree(net1=ADAPTER, eth0=VETH) | DEFAULT_ROUTE, ["eth0", "net1"]),
        (tree(data0=VETH, mgmt0=VETH, vxlan0={"uevent": "DEVTYPE=vxlan"}), ["data0", "mgmt0"]),
        (tree(eth0=ADAPTER | {"lower_vf/type": 1}, vf=ADAPTER | {"master/device/vendor": 1}), ["eth0"]),
        (tree(p0=ADAPTER | {"phys_port_name": "p0"}, rep=ADAPTER | {"phys_port_name": "pf0vf1"}), ["p0"]),
        (tree(ib0=ADAPTER | {"type": 32}, ib0p=ADAPTER | {"type": 32, "parent": "ib0"}), ["ib0", "ib0p"]),
    ],
    ids=["bond and VLAN", "container host", "container", "lab", "Hyper-V", "representor", "IPoIB partition"],
)
def test_each_byte_is_counted_on_one_interface(tmp_path, files, counted):
    found = network(tmp_path, files, ip_counters=True)
    assert {name: each.statistics for name, each in found.items()} == {name: {"tx_bytes": 5} for name in counted}


def test_a_host_that_shows_no_interface_is_unknown_and_not_idle(tmp_path):
    assert network(tmp_path, {"class/infiniband/.keep": ""}, ip_counters=True) is None


def test_an_audit_does_not_read_them(tmp_path):
    assert not network(tmp_path, tree(eno1=ADAPTER))
