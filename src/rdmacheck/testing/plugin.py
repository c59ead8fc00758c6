"""The fixtures. They take their hosts as testinfra's `host` does: from `--hosts` or a module's `testinfra_hosts`.

pytest loads this in every run in the environment, so the rest of rdmacheck is imported only once a fixture is used.
"""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import pytest
import testinfra

from rdmacheck.errors import RdmacheckError

if TYPE_CHECKING:
    from rdmacheck.testing.cluster import Cluster, Pair
    from rdmacheck.testing.node import Node

_NAME_THE_HOSTS = "name the hosts to test with --hosts, such as --hosts=ansible://all"
_TESTINFRA_OPTIONS = ("connection", "ssh_config", "ssh_identity_file", "sudo", "sudo_user", "ansible_inventory")


def pytest_configure() -> None:
    # testinfra runs ansible-inventory by name, which fails in a virtual environment that was not activated.
    scripts = Path(sys.executable).parent
    if shutil.which("ansible-inventory") is None and (scripts / "ansible-inventory").exists():
        os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), str(scripts)])


def _host_specs(config: pytest.Config, module: Any) -> list[str] | None:
    given = config.getoption("hosts")
    return given.split(",") if given is not None else getattr(module, "testinfra_hosts", None)


def _matching_hosts(config: pytest.Config, specs: list[str]) -> list[Any]:
    """Each must match. With no host, testinfra would skip the tests and the run would succeed."""
    options = {name: config.getoption(name) for name in (*_TESTINFRA_OPTIONS, "force_ansible")}
    if not specs or not all(specs):
        _refuse(_NAME_THE_HOSTS)
    try:
        unmatched = [spec for spec in specs if not testinfra.get_hosts([spec], **options)]
    except RuntimeError as error:
        _refuse(f"no host matches {','.join(specs)}: {error}")
    if unmatched:
        _refuse(f"no host matches {','.join(unmatched)}")
    return list(testinfra.get_hosts(specs, **options))


def _refuse(reason: str) -> NoReturn:
    raise pytest.fail.Exception(reason, pytrace=False) from None


def _cluster(config: pytest.Config, module: Any) -> Cluster:
    from rdmacheck.testing.cluster import Cluster

    # With no hosts named, testinfra would take this machine, and a pass on its loopback would pass for the cluster's.
    return Cluster(_matching_hosts(config, _host_specs(config, module) or []))


def _checks_each_host(metafunc: pytest.Metafunc) -> bool:
    """Through the fixture `rdma`, or through testinfra's `host` in a module that imports our assertions."""
    if "host" not in metafunc.fixturenames:
        return False
    origins = (str(getattr(value, "__module__", "")) for value in vars(metafunc.module).values())
    return "rdma" in metafunc.fixturenames or any(origin.startswith("rdmacheck.testing.") for origin in origins)


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if _checks_each_host(metafunc) and (specs := _host_specs(metafunc.config, metafunc.module)) is not None:
        _matching_hosts(metafunc.config, specs)
    if "rdma_pair" in metafunc.fixturenames:
        from rdmacheck.topology.pairs import pairs_of

        pairs = pairs_of("ring", _cluster(metafunc.config, metafunc.module).names)
        metafunc.parametrize("rdma_pair", pairs, ids=["->".join(pair) for pair in pairs], indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Our errors, such as a host that cannot be reached, say all there is to know. `--full-trace` shows the rest."""
    report = yield
    is_ours = call.excinfo is not None and call.excinfo.errisinstance(RdmacheckError)
    if call.excinfo and is_ours and report.failed and not item.config.getoption("fulltrace"):
        report.longrepr = call.excinfo.getrepr(style="value", chain=False)
    return report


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
