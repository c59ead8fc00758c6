"""Linux's own erdma driver on the emulated card: node1 and node2 have it, and node3 has rxe."""

import json
import os
import subprocess

import pytest

from tests.kernel.support import (
    LONG_ACK_TIMEOUT,
    MAY_BUILD_DRIVERS,
    PATIENCE_S,
    TRANSFERS_ONLY,
    Validation,
    assert_exact_to_the_byte,
    links,
)
from tests.lab.support import ansible_playbook, play, provision, rdmacheck, start_lab, wait_until

pytestmark = [pytest.mark.own_guests, MAY_BUILD_DRIVERS]
CARDS = ["node1", "node2"]
COUNTERS = "/sys/class/infiniband/erdma_0/ports/1/hw_counters"
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups timeout 120"


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    spec = {"kernel": os.environ.get("RDMACHECK_TEST_KERNEL") or None, "profiles": {"node3": "kernel"}}
    with start_lab(tmp_path_factory.mktemp("erdma"), backend="vm", nodes=3, profile="erdma-pci", **spec) as lab:
        yield lab


@pytest.fixture
def lab(session):
    yield session
    session.heal()
    assert session.kernel_complaints() == {}, f"the console logs are in {session.logs}"


def read_counter(lab, node):
    """Its value or the error, from a single read."""
    done = lab.run(node, f"dd if={COUNTERS}/tx_packets_cnt count=1 status=none", check=False)
    return int(done.stdout) if done.returncode == 0 else done.stderr.rpartition(": ")[2].strip()


def audit(lab, node):
    done = rdmacheck("audit", "-i", lab.inventory, "--limit", node, "--format", "json", cwd=lab.directory)
    results = json.loads(done.stdout)["results"]
    assert {result["emulated"] for result in results} == {"erdma-pci"}
    return done.returncode, " ".join(result["message"] for result in results if result["verdict"] == "unknown")


def test_a_mixed_lab_is_exact_to_the_byte_and_skips_what_erdma_lacks(lab):
    validation = Validation(lab, lab.nodes, **LONG_ACK_TIMEOUT)
    validation.assert_passed()
    transfers = validation.transfers()
    assert_exact_to_the_byte(transfers)
    assert {result["emulated"] for result in transfers} == {"erdma-pci"}
    sent = {(each["details"]["from"], each["details"]["workload"]["op"]) for each in transfers}
    assert len(sent) == 3 * 7, "every RC operation between two cards, to rxe and from it"
    skipped = " ".join(result["message"] for result in validation.results if result["verdict"] == "skip")
    assert [feature for feature in ("no UC", "no UD", "no multicast") if feature not in skipped] == []


@pytest.mark.parametrize(("server", "client"), [("node1", "node2"), ("node3", "node1")])
@pytest.mark.parametrize("program", ["ibv_rc_pingpong -g 1 -c -e -n 20 -m 4096 -s 10000", "rping -V -C 5 -S 9000"])
def test_an_ordinary_user_runs_stock_programs(lab, program, server, client):
    address = lab.node(server).data_address
    if program.startswith("rping"):
        serve, call, listening = f"-s -a {address}", f"-c -a {address}", "rdma resource show cm_id | grep LISTEN"
    else:
        serve, call, listening = "", address, "ss -ltn | grep :18515"
    before = read_counter(lab, "node1")
    command = [*lab.ssh_command(server), f"{AS_NOBODY} {program} {serve}"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as serving:
        wait_until(lambda: lab.run(server, listening, check=False).stdout, "the server to listen")
        done = lab.run(client, f"{AS_NOBODY} {program} {call}")
        output = serving.communicate(timeout=PATIENCE_S)[0]
    assert (serving.returncode, "invalid data" in output + done.stdout) == (0, False)
    assert read_counter(lab, "node1") >= before + 30


def test_a_card_that_miscounts_is_named(lab):
    lab.fault("counter-skew", "node2")
    validation = Validation(lab, CARDS, workloads=[{"from": "node1", "to": "node2"}], **TRANSFERS_ONLY)
    assert [(each["verdict"], each["cause"], each["host"]) for each in validation.findings()] == [
        ("fail", "counter-skew", "node2")
    ]


def test_a_wrong_magic_is_the_drivers_einval_until_healed(lab):
    lab.fault("bad-magic", "node1")
    status, unknown = audit(lab, "node1")
    assert (status, "cannot be read (EINVAL)" in unknown) == (3, True)
    lab.heal()
    assert isinstance(read_counter(lab, "node1"), int)


def test_a_timeout_stops_the_drivers_command_queue_until_healed(lab):
    lab.fault("command-timeout", "node2")
    assert read_counter(lab, "node2") == "Timer expired"
    status, unknown = audit(lab, "node2")
    assert (status, "cannot be read (ENODEV)" in unknown) == (3, True)
    lab.heal()
    assert read_counter(lab, "node2") == 0


def test_a_missing_device_comes_back(lab):
    lab.fault("device-missing", "node2")
    assert links(lab, "node2") == {}
    lab.heal()
    assert links(lab, "node2") == {"erdma_0": "data0"}


def test_the_role_removes_checks_and_limits(lab):
    assert play(lab, "teardown", "node2").changed == {"node2"}
    checked = ansible_playbook(lab, "rdmacheck.fabric.provision", "--limit", ",".join(CARDS), "--check", "--diff")
    assert (checked.stdout.count("changed=0"), checked.stdout.count("changed=1")) == (1, 1), checked.stdout
    assert links(lab, "node2") == {}
    assert provision(lab, "node2", rdmacheck_erdma_rx_pps=300).changed == {"node2"}
    workload = {"from": "node1", "to": "node2", "size": 64, "count": 40}
    (result,) = Validation(lab, CARDS, workloads=[workload], **TRANSFERS_ONLY).findings()
    figures = result["details"]
    assert (result["verdict"], result["host"]) == ("warn", "node2"), result["message"]
    assert figures["offered_packets"] - figures["received_packets"] == figures["dropped_packets"] > 0
    assert provision(lab, ",".join(CARDS)).changed == {"node2"}
