"""Finding and reading ClusterShell's topology.conf."""

import pytest
from ClusterShell.Defaults import DEFAULTS

from rdmacheck.engine import Target
from rdmacheck.engine.clustershell.fleet import ClusterShellFleet
from rdmacheck.engine.clustershell.topology import find_gateway_tree, this_host
from rdmacheck.errors import InputError
from tests.lab.support import rdmacheck


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERSHELL_CFGDIR", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    return tmp_path


def write_routes(folder, gateway):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "topology.conf").write_text(f"[routes]\n{this_host()}: {gateway}\n{gateway}: gpu[1-9]\n")


def test_the_named_folder_outranks_the_users_own_and_auto_tree_turns_both_off(folder):
    write_routes(folder / "user/clustershell", "usual")
    assert "usual" in str(find_gateway_tree())
    write_routes(folder, "named")
    assert "named" in str(find_gateway_tree())
    (folder / "topology.conf").write_text("broken")
    (folder / "defaults.conf").write_text("[task.default]\nauto_tree: no\n")
    assert find_gateway_tree() is None


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "it has no section [routes]"),
        ("SwitchName=leaf1 Nodes=gpu[1-8]\n", "line: 1"),
        ("[routes]\n", "No route found"),
        ("[routes]\nHERE: gw1\nno colon\n", "line 3"),
        ("[routes]\nHERE: gw[1-\n", "gw[1-"),
        ("[routes]\nHERE: gw%1\n", "'%'"),
        ("[routes]\nHERE: gw1\ngw1: HERE\n", "Loop detected"),
        ("[routes]\nelsewhere: gw1\n", "no route starts at this host"),
        ("[routes]\nHERE: gw[1-99999999999]\n", "more than 200,000 hosts"),
        ("[routes]\nHERE: gw[1 - 99999999999]\n", "more than 200,000 hosts"),
        ("[routes]\nHERE: @nowhere:gateways\n", "no source of groups called 'nowhere'"),
        ("[routes]\nHERE: -v\n-v: gpu1\n", "is not a host's name"),
    ],
)
def test_a_broken_file_is_named_with_its_fault_and_the_way_round_it(folder, text, complaint):
    (folder / "topology.conf").write_text(text.replace("HERE", this_host()))
    with pytest.raises(InputError, match=r"topology\.conf: .*auto_tree: no") as refusal:
        find_gateway_tree()
    assert complaint in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "complaint"), [("auto_tree: no\n", "line: 1"), ("[task.default]\nauto_tree: perhaps\n", "perhaps")]
)
def test_a_broken_defaults_file_is_bad_input(folder, text, complaint):
    (folder / "defaults.conf").write_text(text)
    done = rdmacheck("audit", "-w", "localhost", "-x", "localhost")
    assert done.returncode == 2
    assert done.stderr.startswith("rdmacheck: cannot read ClusterShell's defaults.conf")
    assert complaint in done.stderr


def test_an_engine_that_clustershell_lacks_is_bad_input(folder, monkeypatch):
    monkeypatch.setitem(DEFAULTS._task_default, "engine", "steam")
    with pytest.raises(InputError, match=r"defaults\.conf .* 'steam'"):
        ClusterShellFleet(Target(nodes=("localhost",)))
