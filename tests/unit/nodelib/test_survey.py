"""What a node reports of ports that no lab here has: on a VLAN, behind LLDP, on InfiniBand, or inside the host."""

import contextlib
import errno
import ipaddress
from types import SimpleNamespace
from unittest.mock import Mock

import msgspec
import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.counters import sysfs
from ansible_collections.rdmacheck.fabric.plugins.module_utils.traffic import network, survey
from ansible_collections.rdmacheck.fabric.plugins.module_utils.traffic.end import End
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.ibv import _path
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.interface import DeviceInfo, PortInfo, VerbsError
from rdmacheck.checks.judge import judge
from rdmacheck.evidence.run import SurveyedBond
from tests.unit.audit.support import card_files, only_port, read_tree, write_tree
from tests.unit.validation import evidence


class Card:
    def query_port(self):
        return PortInfo(True, 4096, 0)

    def query_device(self):
        return DeviceInfo(atomics=False, multicast_groups=8)

    def create_queue_pair(self, transport, depth):
        if transport == "uc":
            raise VerbsError(errno.EINVAL, "no")
        return contextlib.ExitStack()

    def has_address_handles(self, own):
        return True

    def close(self):
        pass


@pytest.fixture
def surveyed(tmp_path, monkeypatch):
    """Takes the files of a sysfs tree, which then stands in for this host's."""
    read = sysfs._read
    entries = sysfs._entries
    monkeypatch.setattr(sysfs, "_read", lambda path: read(path.replace("/sys/", f"{tmp_path}/", 1)))
    monkeypatch.setattr(sysfs, "_entries", lambda path: entries(path.replace("/sys/", f"{tmp_path}/", 1)))
    monkeypatch.setattr(survey, "_SYSFS", str(tmp_path))
    monkeypatch.setattr(survey, "open_device", lambda *_: Card())
    monkeypatch.setenv("PATH", str(tmp_path))

    def run(files, gids=None):
        write_tree(tmp_path, files)
        return survey.survey_ports(None, gids)

    return run


def roce_with_a_vlan(**more):
    files = {"ports__1__link_layer": "Ethernet", **more}
    for index, (gid, netdev) in enumerate((("fe80:0000:0000:0000:0000:0000:0000:0001", "eth2"), (mapped(1), "eth2.7"))):
        files |= {f"ports__1__gids__{index}": gid, f"ports__1__gid_attrs__ndevs__{index}": netdev}
        files[f"ports__1__gid_attrs__types__{index}"] = "RoCE v2"
    interfaces = {"class/net/eth2/mtu": 9000, "class/net/eth2.7/mtu": 4200, "class/net/eth2.7/uevent": "DEVTYPE=vlan"}
    return card_files(**files) | interfaces


def mapped(number):
    return ipaddress.IPv6Address(f"::ffff:c000:2{number:02x}").exploded


def test_on_a_vlan_the_interface_is_the_gids(surveyed):
    (port,) = surveyed(roce_with_a_vlan())
    assert (port["netdev"], port["netdev_mtu"], port["gids"]["4"]["is_tagged"]) == ("eth2.7", 4200, True)
    assert End({"ip": 4}, port, None, Mock(), None).interface == "eth2.7"
    assert port["lacks"] == ["atomics", "uc"]


def test_a_port_whose_provider_makes_no_address_handles_lacks_ud(surveyed, monkeypatch):
    monkeypatch.setattr(Card, "has_address_handles", lambda self, own: own.gid != mapped(1))
    assert surveyed(roce_with_a_vlan())[0]["lacks"] == ["atomics", "uc", "ud"]


def test_on_a_vlan_an_audit_reads_the_vlans_mtu(tmp_path):
    port = only_port(read_tree(tmp_path, roce_with_a_vlan()))
    assert (port.netdev, port.mtu) == ("eth2", 4200)


@pytest.mark.parametrize(
    ("wanted", "index"), [(None, 1), (["eth2.9"], 2), (["192.0.2.2/32"], 2), (["eth3", "*.7"], 1), (["eth3"], None)]
)
def test_a_subnet_or_interface_picks_one_of_several_addresses(surveyed, wanted, index):
    second = {"gids__2": mapped(2), "gid_attrs__ndevs__2": "eth2.9", "gid_attrs__types__2": "RoCE v2"}
    (port,) = surveyed(roce_with_a_vlan(**{f"ports__1__{name}": value for name, value in second.items()}), wanted)
    assert port["gids"].get("4", {}).get("index") == index


@pytest.mark.parametrize(
    ("members", "state", "aggregated", "words"),
    [
        ("eth0 eth1", "up", None, None),
        ("eth0 eth1", "up", 2, None),
        ("eth0 eth1", "down", None, "uses 1 of its 2 members. Check the cable and switch port of eth1."),
        ("eth0 eth1", "up", 1, "uses 1 of its 2 members. Check the port channel."),
        ("eth0", "up", None, "has only one member"),
    ],
)
def test_a_validation_warns_of_a_bond_that_has_lost_a_member(surveyed, members, state, aggregated, words):
    files = {"eth2.7/lower_eth2": "", "eth2/bonding/slaves": members, "eth2/bonding/ad_num_ports": aggregated}
    files |= {"eth0/bonding_slave/mii_status": "up", "eth1/bonding_slave/mii_status": state}
    (port,) = surveyed(roce_with_a_vlan() | {f"class/net/{path}": content for path, content in files.items()})
    run = evidence.run_of({"a": evidence.port(), "b": evidence.port(bond=msgspec.convert(port["bond"], SurveyedBond))})
    evidence.add_transfer(run, "a", "b")
    problems = [result for result in judge(run).results if result.verdict.is_problem]
    found = [(result.verdict, result.cause, result.host, words in result.message) for result in problems]
    assert found == ([("warn", "bond-degraded", "b", True)] if words else [])


def test_lldp_names_the_switch_of_the_interface_under_a_vlan(surveyed, tmp_path):
    lines = ("lldp.eth2.via=LLDP", "lldp.eth2.chassis.name=leaf=3", "lldp.eth20.chassis.name=other", "no sense")
    (tmp_path / "lldpctl").write_text("#!/bin/sh\n" + "".join(f"echo '{line}'\n" for line in lines))
    (tmp_path / "lldpctl").chmod(0o755)
    assert surveyed(roce_with_a_vlan())[0]["switch"] == "leaf=3"


def test_every_function_of_a_card_that_manages_nvlink_switches_is_marked(surveyed):
    files = {}
    for number, (slot, vpd) in enumerate(
        (("05:00.0", "V0 PCIeGen5"), ("a3:00.0", "VA SMDL=SW_MNG:"), ("a3:00.1", None))
    ):
        files |= card_files(f"mlx5_{number}", device__uevent=f"PCI_SLOT_NAME=0000:{slot}", device__vpd=vpd)
    assert [port["manages_switches"] for port in surveyed(files)] == [False, True, True]


def test_the_subnet_of_this_hosts_loopback_is_known():
    assert network.addresses()[ipaddress.ip_address("127.0.0.1")] == ("127.0.0.0/8", "lo")


@pytest.mark.parametrize(("own", "peer", "is_global"), [(False, False, 0), (True, False, 1), (False, True, 1)])
def test_on_infiniband_a_path_has_a_grh_where_either_port_demands_one(own, peer, is_global):
    port = {"link_layer": "InfiniBand", "needs_grh": own, "gids": {"4": {"gid": "fe80::1", "index": 0}}}
    device = SimpleNamespace(create_queue_pair=lambda *arguments: arguments[-1])
    end = End({"service_level": 5, "pkey_index": 2}, port, device, Mock(), None)
    path = _path(end.route_to({"gid": "fe80::2", "lid": 7, "needs_grh": peer}), 1, is_roce=False)
    assert (path.dlid, path.sl, path.is_global, end.create_queue_pair("rc", 1)) == (7, 5, is_global, 2)
