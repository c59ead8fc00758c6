"""Helpers for tests that run stock RDMA programs, on any back end."""

import contextlib
import re
import subprocess

#: Those that do without rdma_cm meet on this TCP port before they use the device.
LISTENING = "until ss -ltn | grep -q :18515; do sleep 0.05; done"


def offering(port):
    """Waits until a program on an emulated node has bound that port of rdma_cm, and has had time to listen."""
    return f"until grep -q '@rdmacheck-cm/.*{port:04x}/' /proc/net/unix; do sleep 0.05; done; sleep 1"


@contextlib.contextmanager
def running(lab, node, command):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*lab.ssh_command(node), f"timeout 100 {command}"], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def between_nodes(lab, server, client=None, ready=LISTENING, nodes=("node1", "node2")):
    """What a server on the first node and its client on the second print. Both must succeed."""
    with running(lab, nodes[0], server) as serving:
        lab.run(nodes[0], ready, timeout=100)
        answered = lab.run(nodes[1], f"timeout 100 {client or f'{server} {nodes[0]}'}").stdout
        printed = serving.communicate(timeout=100)[0]
        assert serving.returncode == 0, printed
    return printed, answered


def counters(lab, node, device="rxe0"):
    lines = lab.run(node, f"ibv_devinfo -d {device} >/dev/null; grep -r . /sys/class/infiniband/{device}/ports/1/hw_*")
    return {name: int(value) for name, value in re.findall(r"(\w+):(\d+)", lines.stdout)}
