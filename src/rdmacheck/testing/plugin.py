"""The fixtures. They take their hosts as testinfra's `host` does: from `--hosts` or a module's `testinfra_hosts`.

pytest loads this in every run in the environment, so the rest of rdmacheck is imported only once a fixture is used.
"""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
import testinfra

if TYPE_CHECKING:
    from rdmacheck.testing.cluster import Cluster, Pair
    from rdmacheck.testing.node import Node

_TESTINFRA_OPTIONS = ("connection", "ssh_config", "ssh_identity_file", "sudo", "sudo_user", "ansible_inventory")


def pytest_configure() -> None:
    # testinfra runs ansible-inventory by name, which fails in a virtual environment that was not activated.
    scripts = Path(sys.executable).parent
    if shutil.which("ansible-inventory") is None and (scripts / "ansible-inventory").exists():
        os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), str(scripts)])


def _cluster(config: pytest.Config, module: Any) -> Cluster:
    from rdmacheck.testing.cluster import Cluster

    given = config.getoption("hosts")
    specs = given.split(",") if given is not None else getattr(module, "testinfra_hosts", None)
    if specs is None:
        # testinfra would take this machine, and a pass on its loopback could be mistaken for the cluster's.
        raise pytest.UsageError("name the hosts to test with --hosts, such as --hosts=ansible://all")
    options = {name: config.getoption(name) for name in (*_TESTINFRA_OPTIONS, "force_ansible")}
    unmatched = [spec for spec in specs if not testinfra.get_hosts([spec], **options)]
    if unmatched or not specs:
        raise pytest.UsageError(f"no host matches {','.join(unmatched)}")
    return Cluster(testinfra.get_hosts(specs, **options))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "rdma_pair" in metafunc.fixturenames:
        from rdmacheck.topology.pairs import pairs_of

        pairs = pairs_of("ring", _cluster(metafunc.config, metafunc.module).names)
        metafunc.parametrize("rdma_pair", pairs, ids=["->".join(pair) for pair in pairs], indirect=True)


@pytest.fixture(scope="module")
def rdma(host: Any) -> Node:
    """One host's RDMA ports. The test runs once for each host."""
    from rdmacheck.engine.testinfra.host_keys import check_host_keys
    from rdmacheck.testing.node import Node

    check_host_keys(host.backend)
    return Node(host)


@pytest.fixture(scope="module")
def rdma_cluster(request: pytest.FixtureRequest) -> Cluster:
    """All the hosts at once, to send traffic between."""
    return _cluster(request.config, request.module)


@pytest.fixture
def rdma_pair(request: pytest.FixtureRequest, rdma_cluster: Cluster) -> Pair:
    """A host and the next. The test runs once for each pair of a ring."""
    from rdmacheck.testing.cluster import Pair

    return Pair(rdma_cluster, *request.param)
