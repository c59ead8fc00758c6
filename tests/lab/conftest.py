import contextlib

import pytest

from tests.lab.support import start_lab


@pytest.fixture(scope="session")
def session_lab(tmp_path_factory):
    """Four provisioned rxe-7.3 nodes, for fixtures with a wider scope than one test."""
    with start_lab(tmp_path_factory.mktemp("lab"), nodes=4) as lab:
        yield lab


@pytest.fixture
def lab(session_lab):
    """The shared lab. Faults are healed after the test; leave all else as you found it."""
    yield session_lab
    session_lab.heal()


@contextlib.contextmanager
def _lab_factory(tmp_path_factory):
    with contextlib.ExitStack() as labs:

        def make(nodes=2, **options):
            return labs.enter_context(start_lab(tmp_path_factory.mktemp("lab"), nodes=nodes, **options))

        yield make


@pytest.fixture
def make_lab(tmp_path_factory):
    """make_lab(nodes=2, profile=..., profiles={"node2": "erdma"}, mtu=..., provisioned=True), for one test."""
    with _lab_factory(tmp_path_factory) as make:
        yield make


@pytest.fixture(scope="module")
def make_module_lab(tmp_path_factory):
    """The same, for labs that last until the test module ends."""
    with _lab_factory(tmp_path_factory) as make:
        yield make
