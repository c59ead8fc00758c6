"""Helpers for tests that run stock RDMA programs, on any back end."""

import contextlib
import os
import re
import subprocess

#: Those that do without rdma_cm meet on this TCP port before they use the device.
LISTENING = "until ss -ltn | grep -q :18515; do sleep 0.05; done"
#: Waits until no thread in sight but this shell wants the CPU, three times in a row. A starved one still wants it.
AT_REST = """
rests=0
while [ $rests -lt 3 ]; do
    rests=$((rests + 1))
    for thread in /proc/[0-9]*/task/*/stat; do
        read -r id name state others <$thread && [ $id != $$ ] && [ $state = R -o $state = D ] && rests=0
    done 2>/dev/null
    sleep 0.05
done"""


def offering(port):
    """Waits until a program on an emulated node has bound that port of rdma_cm, and has gone on to listen."""
    return f"until grep -q '@rdmacheck-cm/.*{port:04x}/' /proc/net/unix; do sleep 0.05; done{AT_REST}"


@contextlib.contextmanager
def running(lab, node, command):
    """The program ends with the block. Killing its ssh would leave it on the node, to disturb the next test."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    script = f"printf %10d $$; exec timeout 100 {command}"
    with subprocess.Popen([*lab.ssh_command(node), script], text=True, **pipes) as process:
        # Not through the buffer, whose contents `communicate` would miss.
        group = int(os.read(process.stdout.fileno(), 10))
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()
                lab.run(node, f"kill -KILL -{group}", check=False)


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
