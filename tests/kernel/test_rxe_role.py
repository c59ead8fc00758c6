"""The rxe role, on 6.12: the kernel on which deleting a device in use would hang. Each test restores node1."""

import json
import os

import pytest

from tests.kernel.support import PATIENCE_S, changed, links, reboot
from tests.lab.support import ansible_playbook, play, provision, wait_until

NODE = "node1"
UNIT = "/etc/systemd/system/rdmacheck-rxe-rxe0.service"
DROP_ROCE = """
table inet site {
    chain input { type filter hook input priority 0; policy drop; iifname { lo, mgmt0 } accept; }
}
"""


def state(lab):
    """Everything that the role could change."""
    units = "find /etc/systemd/system -name '*rdmacheck*' -printf '%p %T@\\n'"
    return lab.run(NODE, f"rdma dev; grep -o '^rdma_rxe' /proc/modules; {units}; nft list ruleset", check=False).stdout


def refusal(lab, playbook="provision", **variables):
    before = state(lab)
    outcome = play(lab, playbook, NODE, **variables)
    assert state(lab) == before
    return outcome.failed[NODE]


def remove(lab, **variables):
    outcome = play(lab, "teardown", NODE, **variables)
    assert not outcome.failed
    return outcome


@pytest.fixture
def lab(old_lab):
    yield old_lab
    if links(old_lab, NODE) != {"rxe0": "data0"}:
        provision(old_lab, NODE)


def test_a_second_run_changes_nothing(lab):
    before = state(lab)
    assert provision(lab).changed == set()
    assert state(lab) == before
    assert links(lab, NODE) == {"rxe0": "data0"}


def test_removal_and_check_mode(lab):
    def check(playbook):
        before = state(lab)
        done = ansible_playbook(lab, f"rdmacheck.fabric.{playbook}", "--limit", NODE, "--check", "--diff")
        assert done.returncode == 0, done.stdout
        assert "changed=1" in done.stdout
        assert state(lab) == before
        return done.stdout

    assert "delete rxe0" in check("teardown")
    assert remove(lab).changed == {NODE}
    assert state(lab) == ""
    assert "4791" not in lab.run(NODE, "ss -uln").stdout
    assert remove(lab).changed == set()
    assert "create rxe0 on data0" in check("provision")


def test_a_device_in_use_is_left_alone_and_its_user_named(lab):
    start = "ibv_asyncwatch -d rxe0 >/tmp/watch 2>&1 & echo $! | tee /tmp/watch.pid"
    with changed(lab, NODE, start, "kill $(cat /tmp/watch.pid)") as pid:
        wait_until(lambda: "async event FD" in lab.run(NODE, "cat /tmp/watch").stdout, "the device to be open")
        assert f"rxe0 is in use by ibv_asyncwatch (pid {pid})" in refusal(lab, "teardown")
        assert f"(pid {pid})" in refusal(lab, rdmacheck_interface="mgmt0")


def test_mistakes_are_named_before_any_change(lab):
    assert "no interface eth0; it has data0, lo, mgmt0" in refusal(lab, rdmacheck_interface="eth0")
    assert "data0 already has the rxe device rxe0" in refusal(lab, rdmacheck_device="rxe1")


def test_a_kernel_without_rxe_is_named_with_its_remedy(lab):
    remove(lab)
    listing = "/lib/modules/$(uname -r)/modules.dep"
    with changed(lab, NODE, f"sed -i.whole /rdma_rxe/d {listing}", f"mv {listing}.whole {listing}"):
        assert "has no rdma_rxe module. Boot a kernel built with CONFIG_RDMA_RXE" in refusal(lab)


def test_a_second_device_goes_on_the_default_route_and_can_move(lab):
    second = {"rdmacheck_device": "rxe1", "rdmacheck_interface": ""}
    assert "no default route" in refusal(lab, **second)
    dummies = "ip link add fab-a up type dummy; ip link add fab-b up type dummy; ip route add default dev fab-a"
    with changed(lab, NODE, dummies, "ip link del fab-a; ip link del fab-b"):
        provision(lab, NODE, **second)
        assert links(lab, NODE) == {"rxe0": "data0", "rxe1": "fab-a"}
        provision(lab, NODE, rdmacheck_device="rxe1", rdmacheck_interface="fab-b")
        assert links(lab, NODE) == {"rxe0": "data0", "rxe1": "fab-b"}
        lab.run(NODE, "ip link del fab-b; ip link add fab-b up type dummy")
        wait_until(lambda: links(lab, NODE).get("rxe1") == "fab-b", "rxe1 to follow its interface", PATIENCE_S)
        remove(lab, **second)
        assert links(lab, NODE) == {"rxe0": "data0"}


def test_missing_packages_are_installed(lab):
    # Guests cannot reach an archive, so the package is served from a copy of its installed files.
    repack = """set -e; mkdir -p /srv/archive/copy/DEBIAN; cd /srv/archive
        dpkg -L ibverbs-providers | grep -E 'librxe|rxe.driver' | tar -cT - 2>/dev/null | tar -xC copy
        dpkg -s ibverbs-providers | grep -E '^(Package|Version|Architecture|Maintainer):' > copy/DEBIAN/control
        dpkg-deb -Znone --build copy providers.deb
        { cat copy/DEBIAN/control; echo Filename: providers.deb; echo Size: $(stat -c %s providers.deb)
          echo SHA256: $(sha256sum < providers.deb | cut -c-64); } > Packages
        echo 'deb [trusted=yes] file:/srv/archive ./' > /etc/apt/sources.list
        dpkg -L ibverbs-providers | grep -F .so | tar -cf others.tar -T - 2>/dev/null
        dpkg --purge --force-depends ibverbs-providers; tar -xf others.tar -C / --exclude='*librxe*'
        sed -i 's/, ibverbs-providers[^,]*//' /var/lib/dpkg/status; touch -d yesterday /var/lib/apt/lists"""
    lab.run(NODE, repack, timeout=PATIENCE_S)
    assert "rxe0" not in lab.run(NODE, "ibv_devices").stdout
    assert provision(lab, NODE).changed == {NODE}
    assert "rxe0" in lab.run(NODE, "ibv_devices").stdout


def test_the_firewall_opens_only_when_asked_and_all_is_back_after_a_reboot(lab):
    def roce_arrives():
        lab.run(NODE, "nft add rule inet seen input udp dport 4791 counter")
        lab.run("node2", ["bash", "-c", f"echo > /dev/udp/{lab.node(NODE).data_address}/4791"])
        lab.run(NODE, "true")
        shown = json.loads(lab.run(NODE, "nft -j list chain inet seen input; nft flush chain inet seen input").stdout)
        return shown["nftables"][-1]["rule"]["expr"][-1]["counter"]["packets"] == 1

    # The second table counts what the first lets through.
    rules = DROP_ROCE + "table inet seen { chain input { type filter hook input priority 10; }; }\n"
    lab.run(NODE, "cat > /etc/nftables.conf", input=rules)
    with changed(lab, NODE, "systemctl enable --now nftables", "systemctl disable --now nftables"):
        closed = state(lab)
        assert provision(lab, NODE).changed == set()
        assert state(lab) == closed
        assert not roce_arrives()

        assert provision(lab, NODE, rdmacheck_firewall=True).changed == {NODE}
        assert roce_arrives()

        reboot(lab, NODE)
        started = f"systemctl is-active {UNIT.rpartition('/')[2]}"
        wait_until(lambda: lab.run(NODE, started, check=False).returncode == 0, "the unit to run", PATIENCE_S)
        assert links(lab, NODE) == {"rxe0": "data0"}
        assert roce_arrives()
        assert provision(lab, NODE, rdmacheck_firewall=True).changed == set()

        remove(lab, rdmacheck_firewall=True)
        assert "4791" not in state(lab)
        assert "policy drop" in state(lab)


def test_the_role_works_from_the_collection_alone(lab, tmp_path):
    (tmp_path / "rdmacheck.py").write_text("raise ModuleNotFoundError(name='rdmacheck')")
    options = ["--limit", NODE, "--check", "--diff", "-vvv"]
    done = ansible_playbook(lab, "rdmacheck.fabric.teardown", *options, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert "Using module file" in done.stdout
    assert "changed=1" in done.stdout
    assert f"remove {UNIT}" in done.stdout
    assert links(lab, NODE) == {"rxe0": "data0"}
