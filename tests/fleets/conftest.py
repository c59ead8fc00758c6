import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.fleets.support import Head, install
from tests.lab.support import start_lab


@pytest.fixture(scope="session")
def session_lab(tmp_path_factory):
    with start_lab(tmp_path_factory.mktemp("lab"), nodes=8, slurm=True) as lab:
        yield lab


@pytest.fixture(scope="session")
def admin(session_lab, tmp_path_factory):
    """Whoever started the lab, and so runs its Slurm."""
    return Head(session_lab, tmp_path_factory.mktemp("admin"))


@pytest.fixture(scope="session")
def session_user(session_lab, admin):
    if os.geteuid() != 0:
        yield admin
        return
    # pytest's own folders are closed to other users.
    home = Path(tempfile.mkdtemp(dir="/tmp"))
    try:
        shutil.chown(home, "nobody")
        nobody = Head(session_lab, home, "nobody")
        yield nobody if nobody.python else admin
    finally:
        shutil.rmtree(home)


@pytest.fixture
def lab(session_lab, admin):
    """Eight provisioned nodes, idle in Slurm. Faults are healed after the test, and drained nodes resumed."""
    admin.wait_until_idle()
    yield session_lab
    session_lab.heal()
    if drained := [node for node, state in admin.states().items() if state.startswith(("drain", "down"))]:
        admin.ask("scontrol", "update", f"nodename={','.join(drained)}", "state=resume")


@pytest.fixture
def user(lab, session_user):
    """Not root: `nobody` where root runs the tests and another user can read this installation."""
    return session_user


@pytest.fixture(scope="session")
def node1_has_rdmacheck(session_lab, session_user):
    install(session_lab, "node1", session_user.python)
