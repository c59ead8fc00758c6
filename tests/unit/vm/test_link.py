"""Planning for the rdma_link module, on hosts made of files. tests/kernel takes the steps for real."""

import os

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.provision import link_boot
from ansible_collections.rdmacheck.fabric.plugins.module_utils.provision.link import Wish, plan_link
from ansible_collections.rdmacheck.fabric.plugins.module_utils.provision.link_firewall import nftables_plan
from ansible_collections.rdmacheck.fabric.plugins.module_utils.provision.link_host import Host, LinkError

ROUTES = """Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT
wlan0 00000000 0100000A 0003 0 0 600 00000000 0 0 0
ens5 00000000 0100000A 0003 0 0 100 00000000 0 0 0
tun0 00000000 0100000A 0003 0 0 0 00000080 0 0 0
"""
ZERO = "0" * 32
ROUTES6 = f"""{ZERO} 00 {ZERO} 00 {ZERO} ffffffff 00000001 00000000 00200200 lo
{ZERO} 00 {ZERO} 00 {ZERO} 00000400 00000001 00000000 00000003 ens6
"""
RXE = {"sys/class/infiniband/rxe0/parent": "ens6\n", "sys/class/infiniband/rxe0/node_type": "1: CA\n"}


@pytest.fixture
def make_host(tmp_path):
    def make(files=None, release="6.8.0-45-generic"):
        usual = {
            "proc/net/route": ROUTES,
            "proc/net/ipv6_route": ROUTES6,
            "sys/class/net/ens5/type": "1\n",
            "sys/class/net/ens6/type": "1\n",
            f"lib/modules/{release}/modules.dep": "kernel/rdma_rxe.ko.zst: kernel/ib_core.ko.zst\n",
            f"lib/modules/{release}/modules.builtin": "kernel/ib_uverbs.ko\n",
        }
        for name, text in (usual | (files or {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return Host(str(tmp_path), release)

    return make


def steps(plan):
    return [step.description for step in plan.steps]


def test_a_new_device_goes_on_the_best_default_route(make_host):
    assert steps(plan_link(Wish("rxe0"), make_host())) == ["load rdma_rxe", "create rxe0 on ens5"]
    assert plan_link(Wish("rxe0"), make_host({"proc/net/route": ""})).netdev_after == "ens6"


def test_an_existing_device_stays_where_it_is(make_host):
    plan = plan_link(Wish("rxe0"), make_host({**RXE, "sys/module/rdma_rxe/initstate": "live"}))
    assert (plan.netdev_after, plan.steps) == ("ens6", [])


@pytest.mark.parametrize(
    ("release", "os_release", "family", "remedy"),
    [
        ("6.12.48+deb13-cloud-amd64", "ID=debian", "Debian", "install linux-image-amd64"),
        ("6.8.0-1015-aws", "ID=ubuntu\nID_LIKE=debian", "Debian", "Install linux-modules-extra-6.8.0-1015-aws."),
        ("5.14.0-427.el9.x86_64", 'ID="rocky"\nID_LIKE="rhel centos"', "RedHat", "kernel-modules-extra-5.14.0-427"),
        ("6.15.1-arch1", "ID=arch", "other", "CONFIG_RDMA_RXE"),
    ],
)
def test_a_kernel_without_rxe_gets_its_distributions_remedy(make_host, release, os_release, family, remedy):
    host = make_host({f"lib/modules/{release}/modules.dep": "", "etc/os-release": os_release}, release)
    assert host.family() == family
    with pytest.raises(LinkError, match="has no rdma_rxe module") as refusal:
        plan_link(Wish("rxe0"), host)
    assert remedy in str(refusal.value)


@pytest.mark.parametrize(
    ("wish", "files", "message"),
    [
        (Wish("rxe%d"), {}, "cannot name a device"),
        (Wish("rxe0\n"), {}, "cannot name a device"),
        (Wish("rxe0", "../ens5"), {}, "cannot name an interface"),
        (Wish("rxe0", "eth0"), {}, "no interface eth0; it has ens5, ens6"),
        (Wish("rxe0"), {"proc/net/route": "", "proc/net/ipv6_route": ""}, "no default route"),
        (Wish("rxe0"), {"sys/class/net/ens5/uevent": "DEVTYPE=vlan\n"}, "ens5 is a VLAN"),
        (Wish("rxe0"), {"sys/class/net/ens5/type": "32\n"}, "not an Ethernet interface"),
        (Wish("rxe1", "ens6"), RXE, "ens6 already has the rxe device rxe0"),
        (Wish("mlx5_0", state="absent"), {"sys/class/infiniband/mlx5_0/node_type": "1: CA"}, "is left alone"),
        (Wish("rxe0"), {**RXE, "sys/class/infiniband/rxe0/emulator/profile": "rxe-7.3"}, "emulator role"),
        (Wish("rxe0", persistent=True), {}, "does not run systemd"),
    ],
)
def test_refusals(make_host, wish, files, message):
    with pytest.raises(LinkError, match=message):
        plan_link(wish, make_host(files))


def test_a_process_on_the_roce_port_is_named(make_host):
    table = "header\n 7: 00000000:12B7 00000000:0000 07 0:0 00:0 0 0 0 4242 2\n"
    host = make_host({"proc/net/udp": table, "proc/77/comm": "python3\n", "proc/77/fd/0": ""})
    assert host.roce_port_holder() is None
    os.symlink("socket:[4242]", host.path("proc/77/fd/5"))
    with pytest.raises(LinkError, match=r"python3 \(pid 77\) listens on UDP 4791"):
        plan_link(Wish("rxe0"), host)


def test_the_provider_is_found_where_either_family_keeps_it(make_host):
    assert make_host().missing_programs() == ["modprobe", "rdma", "librxe"]
    assert "librxe" not in make_host({"usr/lib64/libibverbs/librxe-rdmav34.so": ""}).missing_programs()


def test_the_unit_follows_the_device_to_another_interface(make_host, tmp_path):
    host = make_host({"run/systemd/system/x": "", "etc/systemd/system/other.service": ""})
    for netdev in "ens5", "br-lan":
        text = link_boot.unit_text("rxe0", netdev, ["rdma_rxe"], [])
        link_boot.install_steps(host, "rxe0", netdev, text)[0].apply()
        assert link_boot.install_steps(host, "rxe0", netdev, text) == []
    assert [path.parent.name for path in tmp_path.glob("etc/systemd/system/*/*")] == [
        r"sys-subsystem-net-devices-br\x2dlan.device.wants"
    ]
    link_boot.removal_steps(host, "rxe0")[1].apply()
    assert host.entries("etc/systemd/system") == ["other.service"]


def chain(table, name="input", hook="input", policy="drop", family="inet"):
    return {"chain": {"family": family, "table": table, "name": name, "type": "filter", "hook": hook, "policy": policy}}


def rule(table, comment):
    return {"rule": {"family": "inet", "table": table, "chain": "input", "handle": 9, "comment": comment}}


def test_every_chain_that_could_drop_is_opened_once():
    ruleset = [
        *(chain("a"), rule("a", "rdmacheck-rxe0-on-ens5")),
        *(chain("b", policy="accept"), rule("b", "rdmacheck-rxe1-on-ens6")),
        *(chain("empty", policy="accept"), chain("out", hook="output"), chain("l2", family="bridge")),
    ]
    plan = nftables_plan(ruleset, "rxe0", "ens5", True)
    assert steps(plan) == ["open 4791/udp in nftables chain inet b input"]
    assert [command[4] for command in plan.boot_commands] == ["a", "b"]
    assert steps(nftables_plan(ruleset, "rxe0", "ens5", False)) == ["close 4791/udp in nftables chain inet a input"]


def test_a_chain_that_iptables_manages_is_refused():
    with pytest.raises(LinkError, match="iptables manages"):
        nftables_plan([chain("filter", "INPUT", family="ip")], "rxe0", "ens5", True)
