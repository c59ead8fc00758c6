"""What a node is like, and that every client gets in."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import testinfra

from tests.lab.datagrams import assert_healthy
from tests.lab.processes import runtime_of
from tests.lab.support import ansible_playbook, rdmacheck, start_lab


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """In a directory that is too long for a socket and needs quoting."""
    directory = tmp_path_factory.mktemp("lab") / ("long " * 25) / "it's 100%h"
    with start_lab(directory, nodes=2, provisioned=False) as lab:
        yield lab


@pytest.mark.filterwarnings("ignore:Unknown ssh-ed25519 host key")  # testinfra alone; the plugin checks the key.
@pytest.mark.parametrize("scheme", ["ssh", "paramiko", "ansible"])
def test_testinfra_gets_in(bare, scheme):
    option, path = ("ansible_inventory", bare.inventory) if scheme == "ansible" else ("ssh_config", bare.ssh_config)
    host = testinfra.get_host(f"{scheme}://node2", **{option: str(path)})
    assert host.check_output("hostname") == "node2"


def test_plain_ansible_needs_only_the_inventory(bare, tmp_path):
    copied = "{{ rdmacheck_interface }} {{ rdmacheck_management_address }} {{ rdmacheck_profile }}"
    play = tmp_path / "play.yml"
    play.write_text(
        f"- {{hosts: all, become: true, gather_facts: false, tasks: [copy: {{dest: /tmp/x, content: '{copied}'}}]}}"
    )
    done = ansible_playbook(bare, play)
    assert done.returncode == 0, done.stdout + done.stderr
    assert bare.run("node2", "cat /tmp/x").stdout == "data0 10.77.0.2 rxe-7.3"


def test_a_wrong_host_key_is_refused(bare, tmp_path):
    pinned = (runtime_of(bare.directory) / "known_hosts").read_text()
    (tmp_path / "swapped").write_text(pinned.replace("node1", "other").replace("node2", "node1"))
    command = bare.ssh_command("node1", "-oControlPath=none", f"-oUserKnownHostsFile={tmp_path}/swapped")
    done = subprocess.run([*command, "true"], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 255
    assert "Host key verification failed" in done.stderr


def test_the_ssh_command_passes_on_output_and_status(bare):
    done = rdmacheck("lab", "ssh", "--dir", bare.directory, "node2", "--", "hostname", "-s;", "exit 7")
    assert (done.stdout, done.returncode) == ("node2\n", 7)


def test_a_login_gets_a_terminal(bare):
    done = subprocess.run([*bare.ssh_command("node1", "-tt"), "tty"], capture_output=True, stdin=subprocess.DEVNULL)
    assert done.stdout.startswith(b"/dev/pts/")


def test_bulk_data_passes_both_ways_at_once(bare):
    text = os.urandom(4 << 20).hex()
    assert bare.run("node1", "cat", input=text).stdout == text


def test_names_resolve_to_management_addresses(bare):
    resolved = bare.run("node2", "getent hosts $(hostname) node1").stdout.split()
    assert resolved == ["10.77.0.2", "node2", "10.77.0.1", "node1"]


def test_the_data_network_is_ready_at_once_with_the_mtu_asked_for(make_lab):
    lab = make_lab(mtu=4200, provisioned=False)
    assert_healthy(lab, "node1", "node2")
    assert lab.run("node1", "cat /sys/class/net/data0/mtu").stdout == "4200\n"


def test_no_route_leads_out(bare):
    assert "default" not in bare.run("node1", "ip route; ip -6 route").stdout
    links = json.loads(bare.run_in_fabric(["ip", "-json", "link"]).stdout)
    assert bare.run_in_fabric(["ip", "route"]).stdout.split()[:3] == ["10.77.0.0/24", "dev", "mgmt"]
    assert sorted(link["ifname"] for link in links) == ["d1", "d2", "data", "lo", "m1", "m2", "mgmt"]


@pytest.mark.parametrize("folder", ["/etc", "/usr/local", "/var/lib", Path(__file__).parent, Path.home()])
def test_a_node_cannot_write_the_hosts_files(bare, folder):
    probe = Path(folder, f".rdmacheck-probe-{os.getpid()}")
    done = bare.run("node1", ["touch", probe], check=False)
    leaked = probe.exists()
    if leaked:
        probe.unlink()
    assert not leaked
    assert done.returncode != 0


def test_a_node_cannot_change_its_mounts_or_the_hosts_settings(bare):
    assert bare.run("node1", "mount -t tmpfs none /tmp", check=False).returncode != 0
    writable = "for f in /proc/sys/vm/swappiness /proc/sys/net/ipv4/ip_forward; do test -w $f && echo $f; done"
    assert bare.run("node1", writable).stdout == "/proc/sys/net/ipv4/ip_forward\n"


@pytest.mark.parametrize("folder", ["/tmp", "/run", "/var/opt", "/var/tmp", "/dev/shm", "/sys/class/infiniband"])
def test_writable_folders_are_the_nodes_own(bare, folder):
    probe = Path(folder, f".rdmacheck-probe-{os.getpid()}")
    bare.run("node1", ["touch", probe])
    assert not probe.exists()
    assert bare.run("node2", ["test", "-e", probe], check=False).returncode == 1
