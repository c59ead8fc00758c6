"""Reading plans, and turning them into jobs."""

import codecs
from collections import Counter

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rdmacheck.errors import InputError
from rdmacheck.evidence.run import Gid, TransferJob
from rdmacheck.plan import Plan, load_plan, parse_plan
from rdmacheck.topology.pairs import in_rounds, pairs_of
from rdmacheck.validation.schedule import schedule
from tests.unit.validation.evidence import port, run_of

CLEAN = """\
topology: pairs
workloads:
  - {transport: uc, op: write_imm, size: 64KiB, count: 3, mtu: 1024, ip: 6}
  - {from: Node1, to: 7}
multicast:
  - group: ff05::1:3
"""
ONE_WORKLOAD = {"workloads": [{}], "multicast": [], "pma": False}


def load(tmp_path, content):
    path = tmp_path / "plan.yml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_plan(path)


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + CLEAN.replace("\n", "\r\n\r\n").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.upper().replace("NODE1", "Node1"),
        CLEAN.replace("1024", '"1024"').replace("ip: 6", "ip: '6'"),
    ],
    ids=["bom and crlf", "utf-16", "upper case", "quoted numbers"],
)
def test_a_plan_as_people_save_it_reads_as_the_clean_one(tmp_path, content):
    plan = load(tmp_path, content)
    assert plan == load(tmp_path, CLEAN)
    assert (plan.workloads[0].size, plan.workloads[1].source, plan.workloads[1].destination) == (65536, "Node1", "7")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("workloads:\n- {}\n- {cuont: 3}", r"workloads\[1\]: unknown key 'cuont'; did you mean 'count'"),
        ("topology: star", "topology: it should be 'rails', .* not 'star'"),
        ("multicast: [{group: 192.0.2.1}]", "192.0.2.1 is not a multicast group"),
        ("multicast: [{group: 224.0.0.1}]", "kept for the link's own protocols"),
        ("workloads: [{from: a}]", "both 'from' and 'to'"),
        ("workloads: [{count: yes}]", "a number is needed"),
        ("workloads: {size: 1}", "a list is needed"),
        ("sample: 3", "no effect"),
        ("pma: true\npma: false", "line 2: the key 'pma' appears twice"),
        ("format: 2", "newer than this rdmacheck"),
        ("# nothing\n", "the plan is empty"),
        ("- a", "keys with values are needed"),
        ("a: [", "line 1"),
        ("a: " + "[" * 5000, "nested deeper than 32"),
        ("a: &a [*a]", "more than 200,000 values"),
        ("pma: !!bool maybe", "line 1: this is not a !!bool"),
        ("deadline: !!timestamp soon", "this is not a !!timestamp"),
        ("deadline: !!int ''", "this is not a !!int"),
        pytest.param("deadline: 0x" + "f" * 20_000, "more than 100 characters", id="long number"),
        pytest.param(f"workloads: [&a {'x' * 20_000}{', *a' * 4000}]", "aliases stand for more", id="long aliases"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)), "200,000 values"),
        ("#" * (5 << 20), "larger than the limit"),
        (b"topology: ring\n# caf\xe9", "line 2 is not UTF-8"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_plan_is_refused_with_its_place_and_cause(tmp_path, content, complaint):
    with pytest.raises(InputError, match=complaint):
        load(tmp_path, content)


def test_a_plan_survives_being_saved_in_a_run(tmp_path):
    for plan in (Plan(), load(tmp_path, CLEAN)):
        assert parse_plan(plan.to_json()) == plan


def test_the_schema_accepts_plans_and_rejects_mistakes():
    validator = jsonschema.Draft202012Validator(Plan.model_json_schema())
    validator.check_schema(validator.schema)
    validator.validate(Plan().to_json())
    validator.validate(yaml.safe_load(CLEAN.replace("to: 7", "to: node7")))
    for mistake in ({"topolgy": "ring"}, {"workloads": [{"count": 0}]}, {"workloads": [{"op": "post"}]}):
        assert not validator.is_valid(mistake)


@given(st.sampled_from(["ring", "pairs", "mesh"]), st.integers(2, 40))
def test_every_host_both_sends_and_receives(topology, count):
    pairs = in_rounds(pairs_of(topology, range(count)))
    assert {source for source, _ in pairs} == {destination for _, destination in pairs} == set(range(count))
    assert all(source != destination for source, destination in pairs)
    assert topology != "mesh" or len(pairs) == count * (count - 1)


@given(st.integers(2, 200))
def test_a_ring_of_any_size_runs_in_three_rounds_at_most(count):
    finishes = Counter()
    for pair in in_rounds(pairs_of("ring", range(count))):
        finishes[pair[0]] = finishes[pair[1]] = 1 + max(finishes[node] for node in pair)
    assert max(finishes.values()) <= 3


def test_a_sample_depends_on_its_seed_alone():
    def draw(seed):
        return pairs_of("sample", range(50), 20, seed)

    assert draw(1) == draw(1) != draw(2)
    assert len(set(draw(1))) == 20
    assert all(source != destination for source, destination in pairs_of("sample", range(5), 99))


def test_the_default_plan_grows_linearly():
    def ends(count):
        jobs, _ = schedule(Plan(), run_of({f"n{number}": port() for number in range(count)}))
        return sum(len(job.ends) for job in jobs)

    assert ends(64) == 2 * ends(32) > 0


def test_rails_pair_like_ports_and_other_topologies_say_what_they_leave_out():
    run = run_of({name: [port(), port(device="rxe1"), port(device="ib0", link_layer="InfiniBand")] for name in "abc"})
    jobs, omissions = schedule(parse_plan(ONE_WORKLOAD), run)
    assert Counter(tuple(end.device for end in job.ends) for job in jobs) == {
        (device, device): 3 for device in ("rxe0", "rxe1", "ib0")
    }
    assert omissions == []
    jobs, omissions = schedule(parse_plan({**ONE_WORKLOAD, "topology": "ring"}), run)
    assert (len(jobs), len(omissions[0].ends), omissions[0].excused) == (3, 6, True)


def test_an_ipv6_only_cluster_runs_every_workload_and_a_link_local_address_is_not_picked():
    def versions(gids):
        jobs, omissions = schedule(Plan(), run_of({name: port(gids=gids) for name in "ab"}))
        assert all(omission.excused for omission in omissions)
        assert sum(isinstance(job, TransferJob) for job in jobs) == 2 * len(Plan().workloads)
        return {job.ip for job in jobs}

    assert versions({"6": port().gids["6"]}) == {6}
    assert versions({"4": port().gids["4"], "6": Gid("fe80:0000:0000:0000:0000:0000:0000:0001", 0)}) == {4}


@pytest.mark.parametrize(
    ("workload", "reason"),
    [({"mtu": 4096}, "interface MTU of 4176"), ({"transport": "ud", "size": 2000}, "one packet"), ({"ip": 6}, "IPv6")],
)
def test_what_the_ports_cannot_send_is_not_excused(workload, reason):
    run = run_of({name: port(active_mtu=1024, gids={"4": port().gids["4"]}) for name in "ab"})
    jobs, omissions = schedule(parse_plan({**ONE_WORKLOAD, "workloads": [workload]}), run)
    assert jobs == []
    assert reason in omissions[0].reason
    assert not omissions[0].excused


def test_floors_take_the_plans_class_and_a_port_for_each_rail():
    plan = {"workloads": [], "multicast": [], "pma": False, "traffic_class": 106, "service_level": 3, "pkey_index": 1}
    run = run_of({name: [port(), port(device="rxe1")] for name in "ab"})
    jobs, _ = schedule(parse_plan({**plan, "floors": {"latency_us": 5, "tcp_port": 18515}}), run)
    assert {(job.ends[1].device, job.tcp_port) for job in jobs} == {("rxe0", 18515), ("rxe1", 18516)}
    assert {(job.traffic_class, job.service_level, job.pkey_index) for job in jobs} == {(106, 3, 1)}


def test_hardware_gets_the_bounded_rule():
    jobs, _ = schedule(parse_plan(ONE_WORKLOAD), run_of({"a": port("erdma"), "b": port()}))
    assert {job.rule for job in jobs} == {"bounded"}
