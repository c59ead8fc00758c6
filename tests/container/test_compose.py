"""The compose file, run by podman-compose in a network namespace of its own."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from rdmacheck import lab
from rdmacheck.lab.container_image import Engine, node_image
from tests.lab.support import assert_every_check_passed, rdmacheck

COMPOSE = Path(lab.__file__).parent / "compose"

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("podman-compose"), reason="needs root and podman-compose"
)


@pytest.fixture
def private_network():
    """A command prefix that keeps the engine's bridge and firewall rules off the host."""
    command = ["unshare", "--net", "sh", "-c", "echo; read -r line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]


@pytest.fixture
def environment(private_network, tmp_path):
    """Of a user whose compose lab is up."""
    engine, key = Engine("podman"), tmp_path / "key"
    if engine("ps", "--all", "--quiet", "--filter=name=rdmacheck-node"):
        pytest.skip("a compose lab is already running")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    environment = {
        **os.environ,
        "RDMACHECK_IMAGE": node_image(engine, print),
        "RDMACHECK_AUTHORIZED_KEY": Path(f"{key}.pub").read_text().strip(),
        "RDMACHECK_CONTAINER_ENGINE": "podman",
        "ANSIBLE_PRIVATE_KEY_FILE": str(key),
    }
    compose = [*private_network, "podman-compose", f"--podman-args={' '.join(engine.options())}", "-f", "compose.yml"]
    try:
        subprocess.run([*compose, "up", "--detach"], cwd=COMPOSE, env=environment, check=True, timeout=300)
        yield environment
    finally:
        # podman-compose would leave the network and the nodes' volumes behind.
        podman, nodes = [*private_network, "podman"], [f"rdmacheck-node{number}" for number in (1, 2, 3)]
        subprocess.run([*podman, "rm", "--force", "--volumes", *nodes], timeout=300)
        subprocess.run([*podman, "network", "rm", "rdmacheck_data"], timeout=300)


def test_the_compose_lab_is_provisioned_and_validated(environment, tmp_path):
    options = {"env": environment, "cwd": tmp_path}
    provisioned = rdmacheck("provision", "-i", COMPOSE / "inventory.yml", **options)
    assert provisioned.returncode == 0, provisioned.stdout + provisioned.stderr
    validated = rdmacheck("validate", "-i", COMPOSE / "inventory.yml", "--format", "json", **options)
    assert_every_check_passed(validated)
