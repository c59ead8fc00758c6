"""rdmacheck as users install it: outside the checkout, from a wheel, a git URL or a Galaxy tarball."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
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


def test_a_git_url_installs_what_the_wheel_holds_and_the_demo_and_the_playbook_run(lab, checkout, python, tmp_path):
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]
    run(python, "-m", "pip", "wheel", *offline, checkout, cwd=tmp_path)
    url = f"git+{checkout.as_uri()}"
    run(python, "-m", "pip", "install", *offline, "--ignore-installed", "--no-compile", url, cwd=tmp_path)
    shutil.rmtree(checkout)
    (site_packages,) = (tmp_path / "venv/lib").glob("python*/site-packages")
    installed = {str(path.relative_to(site_packages)): path for path in site_packages.rglob("*") if path.is_file()}
    with zipfile.ZipFile(*tmp_path.glob("rdmacheck-*.whl")) as wheel:
        packed = {name: wheel.read(name) for name in wheel.namelist() if not name.endswith("/RECORD")}
    assert [name for name, content in packed.items() if installed.pop(name).read_bytes() != content] == []
    assert [name for name in installed if ".dist-info/" not in name] == ["dependencies.pth"]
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
