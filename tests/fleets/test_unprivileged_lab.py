"""An ordinary user can start a lab with Slurm. This one test needs a lab of its own."""

import pytest

from tests.lab.test_lab_privilege import NOBODY, as_nobody, needs_root  # noqa: F401 - a fixture


@needs_root
def test_an_ordinary_user_starts_slurm_and_runs_a_job(as_nobody):  # noqa: F811
    started = as_nobody("lab", "up", "--nodes", "2", "--slurm")
    if "keeps user namespaces from ordinary users" in started.stderr:
        pytest.skip("this machine needs sudo for a lab, and `nobody` has none")
    assert started.returncode == 0, started.stderr
    done = as_nobody("lab", "slurm", "--", "srun", "-N2", "--chdir=/", "sh", "-c", "echo $(hostname) $(id -u)")
    assert sorted(done.stdout.splitlines()) == [f"node1 {NOBODY}", f"node2 {NOBODY}"], done.stderr
    assert "only root" in as_nobody("lab", "slurm", "--user", "root", "true").stderr
    assert as_nobody("lab", "down").stdout == "The lab is down.\n"
