"""The container back end. The first run builds the node image."""

import json
import os
import signal
import subprocess

import pytest

from rdmacheck.errors import RdmacheckError
from rdmacheck.lab.api import LabSpec, up
from rdmacheck.lab.container_image import Engine
from tests.lab.datagrams import GROUP4, GROUP6, assert_arrivals, assert_healthy
from tests.lab.flows import SOURCE_PORTS, Flows
from tests.lab.processes import runtime_of, supervisor_of
from tests.lab.stock_programs import between_nodes, offering
from tests.lab.support import assert_every_check_passed, play, provision, rdmacheck, start_lab, wait_until


def containers(lab=None):
    identity = "=" + runtime_of(lab.directory).name.rpartition("-")[2] if lab else ""
    return Engine.choose()("ps", "--all", "--quiet", f"--filter=label=rdmacheck.lab{identity}").split()


def host_network():
    """Interfaces, routes and listening ports."""
    commands = ["ip", "-brief", "link"], ["ip", "route"], ["ss", "--no-header", "--listening", "--tcp", "--numeric"]
    links, routes, listeners = (subprocess.check_output(command, text=True) for command in commands)
    ports = {line.split()[3] for line in listeners.splitlines()}
    return links, routes, {port for port in ports if not port.startswith(("127.", "[::1]"))}


@pytest.fixture(scope="module")
def network_before():
    return host_network()


@pytest.fixture(scope="module")
def lab(tmp_path_factory, network_before):
    with start_lab(tmp_path_factory.mktemp("a lab"), backend="container", nodes=2, provisioned=False) as lab:
        yield lab


def test_the_demo_passes_and_leaves_no_container(tmp_path):
    before = containers()
    done = rdmacheck("demo", "--backend", "container", "--format", "json", cwd=tmp_path, timeout=550)
    assert_every_check_passed(done)
    assert containers() == before


def test_containers_are_unprivileged_and_the_hosts_network_is_untouched(lab, network_before):
    settings = [container["HostConfig"] for container in json.loads(Engine.choose()("inspect", *containers(lab)))]
    assert [(each["Privileged"], each["NetworkMode"]) for each in settings] == [(False, "none")] * 2
    assert not any(each["PortBindings"] for each in settings)
    bounding_set = int(lab.run("node1", "grep CapBnd /proc/self/status").stdout.split()[1], 16)
    cap_sys_admin = 21
    assert not bounding_set >> cap_sys_admin & 1
    assert host_network() == network_before


def test_faults_work_as_on_any_lab(lab):
    lab.fault("loss", "node2")
    lab.fault("multicast-duplicate", "node2")
    assert_arrivals(lab, "node1", "node2", range(49), count=50)
    assert_arrivals(lab, "node1", "node2", [0, 0, 1, 1], to=[GROUP4, GROUP6], count=2)
    lab.fault("link-down", "node1")
    lab.fault("host-down", "node2")
    assert lab.run("node2", "true", check=False).returncode == 255
    lab.heal()
    assert_healthy(lab, "node1", "node2")


def test_the_role_provisions_erdma_for_stock_programs_too_and_removes_it(lab):
    assert provision(lab, rdmacheck_profile="erdma").changed == {"node1", "node2"}
    assert lab.run("node2", "cat /sys/class/infiniband/erdma0/ports/1/state").stdout == "4: ACTIVE\n"
    client = f"ssh node2 rping -c -Vv -C 3 -a {lab.node('node1').ports[0].end.addresses[0]}"
    assert between_nodes(lab, "rping -s -V -C 3", client, offering(7174), ("node1", "node1"))[1].count("ping data") == 3
    assert play(lab, "teardown").changed == {"node1", "node2"}
    assert lab.run("node2", "ls /sys/class/infiniband/").stdout == ""


def test_containers_remove_themselves_when_the_lab_crashes(tmp_path):
    with start_lab(tmp_path, backend="container", nodes=1, provisioned=False) as lab:
        assert len(containers(lab)) == 1
        os.kill(supervisor_of(runtime_of(lab.directory)), signal.SIGKILL)
        wait_until(lambda: not containers(lab), "the container to go")


def test_a_machine_without_an_engine_is_told_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RdmacheckError, match="sudo apt-get install podman"):
        up(LabSpec(tmp_path, backend="container"))


def test_container_nodes_can_have_rails_and_routers(tmp_path):
    with start_lab(tmp_path, backend="container", nodes=2, rails=2, leaves=2, spines=2, provisioned=False) as lab:
        for version in 4, 6:
            flows = Flows(lab, "node1", "node2", version, rails=(1, 1))
            assert flows.arriving(size=4096) == set(SOURCE_PORTS)
        provision(lab)
        assert lab.run("node2", "ls /sys/class/infiniband").stdout.split() == ["rxe0", "rxe1"]
        lab.start_background(seconds=120)
        assert lab.capture(tmp_path / "port.pcap", "node2", rail=1, count=50, seconds=100).wait() == 50
