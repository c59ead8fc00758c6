"""Helpers for tests on guests."""

import contextlib
import json
import tempfile

import pytest

from tests.lab.support import rdmacheck, wait_until

# A guest under software emulation, on a busy machine.
PATIENCE_S = 300
# For a test whose lab may first have to build the drivers that Debian leaves out.
MAY_BUILD_DRIVERS = pytest.mark.timeout(2400)

TRANSFERS_ONLY = {"multicast": [], "pma": False}
# 17 s: a guest that is starved of CPU must not look like a lost packet.
LONG_ACK_TIMEOUT = {"ack_timeout": 22}


class Validation:
    """`rdmacheck validate` on some of a lab's nodes, with a plan made of the keyword arguments."""

    def __init__(self, lab, nodes, **plan):
        with tempfile.NamedTemporaryFile("w", suffix=".yml") as file:
            json.dump(plan, file)
            file.flush()
            options = ["--plan", file.name] if plan else []
            target = ["-i", lab.inventory, "--limit", ",".join(nodes)]
            done = rdmacheck("validate", *target, "--format", "json", *options, timeout=590, cwd=lab.directory)
        assert done.stdout, done.stderr
        self.status = done.returncode
        self.results = json.loads(done.stdout)["results"]

    def of(self, check):
        """The results of one check, of which there must be some."""
        results = [result for result in self.results if result["check"] == check]
        assert results, f"no result for {check}"
        return results

    def transfers(self):
        """The results of the workloads that were sent, of which there must be some."""
        results = [result for result in self.of("accounting") if result["verdict"] != "skip"]
        assert results, "every workload was skipped"
        return results

    def verdicts(self, check):
        return {result["verdict"] for result in self.of(check)}

    def findings(self):
        return [result for result in self.results if result["verdict"] not in ("pass", "skip")]

    def assert_passed(self):
        assert [result["message"] for result in self.findings()] == []
        assert self.status == 0


def assert_exact_to_the_byte(results):
    """Hold the figures against each other here too, so that a pass on none would not do."""
    for result in results:
        details = result["details"]
        assert details["rule"] == "exact", result["message"]
        assert details["predicted"]["requester"]["bytes"] > 0
        for sender, receiver in ("requester", "responder"), ("responder", "requester"):
            for unit in "bytes", "packets":
                sent, received = details["counted"][sender][f"tx_{unit}"], details["counted"][receiver][f"rx_{unit}"]
                assert sent == received == details["predicted"][sender][unit], result["message"]


def links(lab, node):
    """Each RDMA device's interface, as iproute2 sees it."""
    shown = lab.run(node, "rdma -j link", check=False).stdout
    return {link["ifname"]: link.get("netdev") for link in json.loads(shown or "[]")}


def revive_qp1(lab, node):
    """On a guest, `link-down` may leave QP 1 dead until the device is made again."""
    lab.heal()
    lab.run(node, "rdma link delete rxe0 && rdma link add rxe0 type rxe netdev data0")


def reboot(lab, node):
    def boot_id():
        return lab.run(node, "cat /proc/sys/kernel/random/boot_id", check=False).stdout

    before = boot_id()
    lab.run(node, "systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1ms systemctl start reboot.target")
    lab.run(node, "sleep 200", check=False, timeout=PATIENCE_S)
    wait_until(lambda: lab.answers(node) and boot_id() not in ("", before), f"{node} to reboot", PATIENCE_S)


@contextlib.contextmanager
def changed(lab, node, change, undo):
    """Run a shell command on the node, and another however the block ends."""
    try:
        yield lab.run(node, change).stdout.strip()
    finally:
        lab.run(node, undo)
