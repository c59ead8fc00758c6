"""The emulator role on machines with systemd and a real rxe driver."""

from tests.kernel.support import LONG_ACK_TIMEOUT, Validation, assert_exact_to_the_byte, links
from tests.lab.support import play, provision

GUESTS = ["node2", "node3"]
LIMIT = ",".join(GUESTS)


def test_the_emulator_says_that_the_kernel_holds_the_port(old_lab):
    outcome = play(old_lab, "provision", "node2", rdmacheck_profile="erdma")
    assert "the kernel already holds UDP port 4791" in outcome.failed["node2"]
    assert links(old_lab, "node2") == {"rxe0": "data0"}


def test_erdma_runs_as_a_service_and_gives_way_to_the_kernel_again(old_lab):
    assert play(old_lab, "teardown", LIMIT).changed == set(GUESTS)
    try:
        assert provision(old_lab, LIMIT, rdmacheck_profile="erdma").changed == set(GUESTS)
        states = "systemctl is-active rdmacheck-emulator; systemctl is-enabled rdmacheck-emulator"
        assert old_lab.run("node2", states).stdout.split() == ["active", "enabled"]
        assert provision(old_lab, LIMIT, rdmacheck_profile="erdma").changed == set()
        assert "listens on UDP 4791" in play(old_lab, "provision", "node2").failed["node2"]

        validation = Validation(old_lab, GUESTS, topology="sample", sample=1, **LONG_ACK_TIMEOUT)
        validation.assert_passed()
        assert_exact_to_the_byte(validation.transfers())
        assert {result["emulated"] for result in validation.of("accounting")} == {"erdma"}
        assert validation.verdicts("multicast") == validation.verdicts("pma") == {"skip"}
    finally:
        play(old_lab, "teardown", LIMIT, rdmacheck_profile="erdma")
        provision(old_lab, LIMIT)
    assert old_lab.run("node2", "ls /sys/class/infiniband").stdout.split() == ["rxe0"]
