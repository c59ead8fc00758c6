"""When the fabric is probed, by which pairs, and what a site can state."""

from collections import Counter

import pytest

from rdmacheck.errors import InputError
from rdmacheck.plan import parse_plan
from rdmacheck.plan.slurm_topology import load_slurm_topology
from rdmacheck.scenarios.paths.schedule import settings_of
from rdmacheck.validation.schedule import schedule
from tests.unit.paths.fabrics import Clos


@pytest.mark.parametrize(
    ("keys", "is_on"),
    [
        ({}, True),
        ({"retry_count": 3}, True),
        ({"paths": False}, False),
        ({"workloads": [{}]}, False),
        ({"topology": "ring"}, False),
        ({"workloads": [], "paths": True}, True),
        ({"topology": "ring", "paths": {"flows": 4}}, True),
    ],
)
def test_a_plan_that_chooses_its_traffic_has_to_ask(keys, is_on):
    stored = parse_plan(keys).to_json()
    assert (settings_of(parse_plan(stored)) is not None) == is_on


@pytest.mark.parametrize(
    ("paths", "words"),
    [
        ({"flow": 3}, "did you mean 'flows'"),
        ({"count": 50}, "multiple of 32"),
        ({"switches": {"spine1": "spine"}}, "paths.switches.spine1"),
        ({"topology_conf": "no-such.conf"}, "no-such.conf"),
    ],
)
def test_bad_settings_are_refused(paths, words):
    with pytest.raises(InputError, match=words):
        parse_plan({"paths": paths})


@pytest.mark.parametrize("fabric", [Clos(512, rails=2, leaves=16), Clos(512, rails=1, leaves=0)])
def test_every_port_is_in_a_few_jobs_however_many_hosts_there_are(fabric):
    jobs = Counter(end for job in fabric.planned().jobs for end in job.ends)
    assert len(jobs) == fabric.nodes * fabric.rails
    assert 2 <= min(jobs.values()) <= max(jobs.values()) <= 8


def test_a_port_without_datagrams_is_skipped_and_the_others_are_probed():
    run = Clos(3, rails=1, leaves=0).planned()
    run.hosts["node2"].ports[0].lacks = ["ud"]
    jobs, omissions = schedule(parse_plan(run.plan), run)
    assert [[end.host for end in job.ends] for job in jobs] == [["node1", "node3"]]
    assert [(each.check, each.excused, each.ends[0].host) for each in omissions] == [("paths", True, "node2")]


def topology_of(tmp_path, text):
    path = tmp_path / "topology.conf"
    path.write_bytes(text.encode())
    return load_slurm_topology(path)


def test_topology_conf_is_read_as_people_write_it(tmp_path):
    text = (
        "\ufeff# racks\r\n\r\nswitchname=Leaf1 NODES=GPU[08-10],login LinkSpeed=100 # first\r\n"
        "SwitchName = leaf2 \\\r\n  Nodes=r[1-2]n[1,3]\r\nSwitchName=top Switches=LEAF[1-2]"
    )
    topology = topology_of(tmp_path, text)
    assert list(topology.leaves) == ["gpu08", "gpu09", "gpu10", "login", "r1n1", "r1n3", "r2n1", "r2n3"]
    assert topology.leaves_of("gpu09.example.org") == ["Leaf1"]
    assert topology.links == [("Leaf1", "top"), ("leaf2", "top")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# nothing", "no switch has nodes"),
        ("Nodes=a", "line 1: it has no SwitchName"),
        ("BlockName=b1 Nodes=a", "line 1: 'BlockName=b1' is not"),
        ("SwitchName=s Nodes=a\nSwitchName=S Nodes=b", "line 2: the switch S appears twice"),
        ("SwitchName=s Nodes=a[1-", "brackets"),
        ("SwitchName=s Nodes=a[3-1]", "rising range"),
        ("SwitchName=s Nodes=a[1-999999999]", "more than 100,000"),
        ("SwitchName=s Nodes=a[1-999]b[1-999]", "more than 100,000"),
        ("SwitchName=s Nodes=a[1-60000]\nSwitchName=t Nodes=b[1-60000]", "line 2: the file lists more than 100,000"),
        ("SwitchName=s Nodes=a\nSwitchName=t Switches=u", "the switch u, which has no line"),
    ],
)
def test_a_mistake_in_topology_conf_is_an_error_that_says_where(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        topology_of(tmp_path, text)
