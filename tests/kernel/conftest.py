"""Two labs, each booted once. A kernel warning or oops fails the test during which it appears."""

import os

import pytest

from tests.lab.support import start_lab


def _guests(tmp_path_factory, name, **spec):
    return start_lab(tmp_path_factory.mktemp(name), backend="vm", **spec)


def _watched(lab):
    before = lab.kernel_complaints()
    yield lab
    lab.heal()
    assert lab.kernel_complaints() == before, f"the console logs are in {lab.logs}"


@pytest.fixture(scope="session")
def new_session(tmp_path_factory):
    """Guests node1 to node4 on 7.3, or Debian's newest series once that is gone; emulators node5 and node6."""
    kernel = os.environ.get("RDMACHECK_TEST_KERNEL") or None
    with _guests(tmp_path_factory, "new", kernel=kernel, nodes=4, emulated_nodes=2) as lab:
        assert lab.kernel_complaints() == {}
        yield lab


@pytest.fixture(scope="session")
def old_session(tmp_path_factory):
    """Guests node1 to node3 on 6.12; rxe-6.12 emulators node4 and node5."""
    profiles = dict.fromkeys(["node4", "node5"], "rxe-6.12")
    with _guests(tmp_path_factory, "old", kernel="6.12", nodes=3, emulated_nodes=2, profiles=profiles) as lab:
        assert lab.kernel_complaints() == {}
        yield lab


@pytest.fixture
def new_lab(new_session):
    yield from _watched(new_session)


@pytest.fixture
def old_lab(old_session):
    yield from _watched(old_session)
