"""What `-w`, `--hostfile`, `-x` and `--limit` name. No host is contacted."""

import json
import os
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from rdmacheck.cli.options import target_options
from rdmacheck.engine import Target, run_playbook
from rdmacheck.engine.ansible.inventory import InventoryNames
from rdmacheck.engine.ansible.ranges import spell_out
from rdmacheck.engine.clustershell import groups
from rdmacheck.engine.clustershell.nodeset import limited, select
from rdmacheck.engine.variables import parse_variables
from rdmacheck.errors import InputError

HOSTS = ["gpu1", "gpu2", "gpu3", "gpu10", "login"]


@pytest.mark.parametrize(
    ("node_sets", "names"),
    [
        (["gpu[08-10]"], "gpu08 gpu09 gpu10"),
        (["gpu[1-5/2],login,"], "gpu1 gpu3 gpu5 login"),
        (["gpu[1-4]!gpu[2-3]"], "gpu1 gpu4"),
        (["r[1-2]n[1-2]"], "r1n1 r1n2 r2n1 r2n2"),
        (["b a", "A", "b"], "b a"),
        (["admin@gpu1", "192.0.2.[1-2]", "2001:db8::1"], "admin@gpu1 192.0.2.1 192.0.2.2 2001:db8::1"),
    ],
)
def test_a_node_set_names_each_host_once(node_sets, names):
    assert select(node_sets) == tuple(names.split())


@pytest.mark.parametrize(
    ("node_set", "complaint"),
    [
        ("", "holds no host"),
        ("gpu1!gpu1", "holds no host"),
        ("gpu[1-", "missing bracket"),
        ("gpu[3-1]", "not a node set"),
        ("gpu1,,gpu2", "not a node set"),
        ("gpu1!", "not a node set"),
        ("-v", "'-v' is not a host's name"),
        ("gpu1,-gpu[1-2]", "'-gpu1' is not a host's name"),
        ("gpu1;gpu2", "is not a host's name"),
        ("gpu[1-99999999999]", "limit of 20,000 hosts"),
        ("r[1-999]c[1-999]n[1-999]", "limit of 20,000 hosts"),
        ("a[1-15000] b[1-15000]", "limit of 20,000 hosts"),
        ("@nowhere:gpu", "no source of groups called 'nowhere'"),
    ],
)
def test_a_bad_node_set_is_refused_with_its_cause(node_set, complaint):
    with pytest.raises(InputError, match=complaint):
        select([node_set])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_host_file_is_read_as_people_save_it(tmp_path, encoding):
    lines = ["gpu[1-2]  # rack 1", "", "\tgpu3 slots=8 max-slots=8", "gpu4:8", "gpu4 8", "GPU1 gpu5,gpu6", "# gpu7"]
    (tmp_path / "hosts").write_bytes("\r\n".join(lines).encode(encoding))
    assert select([], [tmp_path / "hosts"], ["gpu[6-9]"]) == ("gpu1", "gpu2", "gpu3", "gpu4", "gpu5")


@pytest.mark.parametrize(
    ("text", "complaint"), [("# none\n", "it names no host"), ("gpu1\ngpu[2\n", "line 2: "), (None, "cannot read it")]
)
def test_a_bad_host_file_is_refused_even_beside_good_names(tmp_path, text, complaint):
    if text:
        (tmp_path / "hosts").write_text(text)
    with pytest.raises(InputError, match=f"hosts: {complaint}"):
        select(["login"], [tmp_path / "hosts"])


def test_groups_come_from_clustershell_and_a_misspelt_one_is_refused(tmp_path):
    (tmp_path / "groups.conf").write_text("[Main]\ndefault: site\nautodir: $CFGDIR\n")
    (tmp_path / "site.yaml").write_text("site:\n  gpu: 'gpu[1-3]'\n  down: gpu2\n")
    code = "from rdmacheck.engine.clustershell.nodeset import select as s; print(*s(['@gpu!@down'])); s(['@gpu,@cpu'])"
    environment = {**os.environ, "CLUSTERSHELL_CFGDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.stdout == "gpu1 gpu3\n"
    assert "InputError: the group @cpu is unknown or empty" in done.stderr


@pytest.fixture
def look_up_groups_with(tmp_path, monkeypatch):
    monkeypatch.setattr(groups, "DEF_GROUPS_CONFIGS", [str(tmp_path / "groups.conf")])
    groups.resolver.cache_clear()
    yield lambda command: (tmp_path / "groups.conf").write_text(f"[Main]\ndefault: site\n[site]\nmap: {command}\n")
    groups.resolver.cache_clear()


def test_a_command_looks_a_group_up_and_is_given_no_shell_syntax(look_up_groups_with):
    look_up_groups_with("echo $GROUP'[1-2]'")
    assert select(["@gpu"]) == ("gpu1", "gpu2")
    with pytest.raises(InputError, match="is not a group's name"):
        select(["@gpu;true"])


def test_a_look_up_that_fails_is_quoted(look_up_groups_with):
    look_up_groups_with("echo the controller is down >&2; exit 1")
    with pytest.raises(InputError, match="failed: the controller is down"):
        select(["gpu[1-2]!@drained"])


def test_a_look_up_that_hangs_is_given_up(look_up_groups_with, monkeypatch):
    monkeypatch.setattr(groups, "LOOKUP_SECONDS", 0.1)
    look_up_groups_with("sleep 100 | cat")
    with pytest.raises(InputError, match=r"no answer within 0\.1 s"):
        select(["@gpu"])


@pytest.mark.parametrize(
    ("limit", "names"),
    [
        ("gpu[1-2,10]", "gpu1 gpu2 gpu10"),
        ("gpu*,!gpu[2-3]", "gpu1 gpu10"),
        ("all,!gpu*", "login"),
        ("!gpu?", "gpu10 login"),
        ("gpu[1-3],&gpu[3-10]", "gpu3"),
        ("~gpu1$,login", "gpu1 login"),
    ],
)
def test_a_limit_narrows_a_node_set(limit, names):
    assert limited(HOSTS, limit) == names.split()


@pytest.mark.parametrize("limit", ["gpu1,gpu4", "", "gpu1,!gpu1", "~(", "!"])
def test_a_limit_that_names_nothing_is_refused(limit):
    with pytest.raises(InputError, match="--limit"):
        limited(HOSTS, limit)


@pytest.mark.parametrize(
    ("pattern", "spelt"),
    [
        ("gpu[01-02,09],login", "gpu01,gpu02,gpu09,login"),
        ("rack1,!gpu[1-2]", "rack1,!gpu1,!gpu2"),
        ("rack1:!gpu[1,3]", "rack1:!gpu1:!gpu3"),
        ("rack1:&gpu[1-2]", "rack1:&~(gpu1|gpu2)$"),
        *((own, own) for own in ("gpu[0]", "gpu[-1]", "gpu[0:3]", "~gpu[1-3]", "gpu*", "@retry", "[::1]:22,")),
    ],
)
def test_ranges_are_spelt_out_for_ansible_and_its_own_patterns_are_kept(pattern, spelt):
    assert spell_out(pattern) == spelt


def inventory():
    hosts = {"gpu1", "gpu2", "gpu3", "gpu5", "a", "b", "n1.lab", "n2.lab"}
    return InventoryNames(frozenset(hosts), frozenset({"all", "gpu", "rack"}))


@pytest.mark.parametrize(
    ("pattern", "spelt"),
    [
        ("gpu[1-3]", "gpu1,gpu2,gpu3"),
        ("rack[0-1],!gpu[1-2]", "rack[0-1],!gpu1,!gpu2"),
        ("typo[1-2]", "typo1,typo2"),
        *((own, own) for own in ("rack[1-2]", "gpu[0-2]", "!all[0-1]", "n[1-9].lab", "n[12].lab")),
    ],
)
def test_a_range_that_does_not_name_hosts_keeps_the_meaning_that_ansible_gives_it(pattern, spelt):
    assert spell_out(pattern, inventory) == spelt


def test_a_range_of_hosts_with_one_missing_is_not_taken_for_a_slice():
    with pytest.raises(InputError, match=r"no host gpu4; for a slice of the group, write gpu\[2:5\]"):
        spell_out("gpu[2-5]", inventory)


@pytest.mark.ansible_version
def test_a_limit_slices_a_group(tmp_path):
    (tmp_path / "hosts").write_text("[gpu]\na\nb\nc\n[cpu]\nn[1:3]\n")
    target = Target((str(tmp_path / "hosts"),), limit="gpu[0-1],n[2-3]", extra_vars=("ansible_connection=local",))
    assert run_playbook("audit", target, {"rdmacheck_audit_judge": False}).hosts == {"a", "b", "n2", "n3"}


def test_an_inventory_that_is_a_node_set_gets_the_advice_to_use_w():
    with pytest.raises(InputError, match=r"use -w 'node\[1-3\]'"):
        run_playbook("audit", Target(("node[1-3]",)))


def test_a_list_of_hosts_and_a_limit_take_ranges():
    target = Target(("node[1-3],",), limit="node[2-3]", extra_vars=("ansible_connection=local",))
    assert run_playbook("audit", target, {"rdmacheck_audit_judge": False}).hosts == {"node2", "node3"}


def test_a_variable_that_a_node_set_would_ignore_is_refused():
    assert parse_variables(["rdmacheck_devices='mlx5_0 mlx5_1'"]) == {"rdmacheck_devices": "mlx5_0 mlx5_1"}
    with pytest.raises(InputError, match="use --sudo"):
        parse_variables(["ansible_become=true"])
    with pytest.raises(InputError, match="write NAME=VALUE"):
        parse_variables(["@variables.yml"])


@click.command()
@target_options()
def print_nodes(target):
    click.echo(json.dumps(target.nodes))


def test_sets_and_files_add_up(tmp_path):
    for name in "one", "two":
        (tmp_path / name).write_text(f"{name}[1-2]\n")
    arguments = ["-w", "a", "-w", f"^{tmp_path}/two", "--hostfile", f"{tmp_path}/one", "-x", "one2"]
    assert json.loads(CliRunner().invoke(print_nodes, arguments).stdout) == ["a", "one1", "two1", "two2"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "Give an inventory (-i) or a node set (-w)."),
        ("-i a, -w b", "not both"),
        ("-i a, --sudo", "need a node set"),
        ("-w a --ssh-config missing", "does not exist"),
    ],
)
def test_options_that_do_not_go_together_are_refused(arguments, complaint):
    result = CliRunner().invoke(print_nodes, arguments.split())
    assert result.exit_code == 2
    assert complaint in result.stderr
