"""rdmacheck as users install it: outside the checkout, from a wheel, a git URL or a Galaxy tarball."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DISTRIBUTED = ["LICENSE", "README.md", "galaxy.yml", "pyproject.toml", ".gitignore"]
DISTRIBUTED += ["lab", "meta", "playbooks", "plugins", "roles", "src"]


def run(*command, cwd, status=0, **options):
    done = subprocess.run(
        command, cwd=cwd, capture_output=True, text=True, timeout=400, stdin=subprocess.DEVNULL, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """A git repository of the working tree, which the test deletes once it has installed from it."""
    folder = tmp_path / "checkout"
    folder.mkdir()
    run("cp", "-a", *DISTRIBUTED, folder, cwd=ROOT)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        run("git", *identity, *step, cwd=folder)
    return folder


@pytest.fixture
def python(tmp_path):
    """A new environment that has this one's dependencies, and not its editable rdmacheck."""
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv", cwd=tmp_path)
    (site_packages,) = (tmp_path / "venv/lib").glob("python*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = tmp_path / "venv/bin/python"
    run(python, "-c", "import rdmacheck", cwd=tmp_path, status=1)
    return python


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_and_the_playbook_run_from_an_installation(lab, checkout, python, tmp_path, source):
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]
    wanted = f"git+{checkout.as_uri()}"
    if source == "wheel":
        run(python, "-m", "pip", "wheel", *offline, checkout, cwd=tmp_path)
        (wanted,) = tmp_path.glob("rdmacheck-*.whl")
    run(python, "-m", "pip", "install", *offline, "--ignore-installed", wanted, cwd=tmp_path)
    shutil.rmtree(checkout)
    assert json.loads(run(python.with_name("rdmacheck"), "demo", "--format", "json", cwd=tmp_path))["results"]
    plan = json.dumps({"rdmacheck_plan": {"workloads": [], "pma": False}})
    target = ["-i", lab.inventory, "--limit", "node1,node2", "-e", plan]
    played = run(python, "-m", "ansible", "playbook", *target, "rdmacheck.fabric.validate", cwd=tmp_path)
    assert "PASS  multicast" in played


def test_from_a_galaxy_tarball_the_modules_work_and_the_roles_say_what_to_install(lab, checkout, python, tmp_path):
    environment = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(tmp_path / "collections")}

    def ansible(*arguments, status=0):
        return run(python, "-m", "ansible", *arguments, cwd=tmp_path, env=environment, status=status)

    ansible("galaxy", "collection", "build", checkout)
    ansible("galaxy", "collection", "install", "--offline", *tmp_path.glob("rdmacheck-fabric-*.tar.gz"))
    assert "sent_pkts" in ansible("adhoc", "-i", lab.inventory, "node1", "-m", "rdmacheck.fabric.rdma_counters")
    assert "-m pip install" in ansible("playbook", "-i", lab.inventory, "rdmacheck.fabric.validate", status=2)
