"""Which ports are on one rail, and what a missing or dead one gives."""

import pytest

from rdmacheck.checks.judge import judge
from rdmacheck.evidence.ports import ports_of
from rdmacheck.evidence.run import Gid, HostEvidence, Link
from rdmacheck.plan import parse_plan
from rdmacheck.topology.rails import rails_of
from rdmacheck.validation.agents import HostSettings, Survey
from rdmacheck.validation.retest import schedule_retests
from rdmacheck.validation.schedule import schedule
from tests.unit.validation.evidence import add_transfer, on_subnet, port, run_of

ONE_WORKLOAD = {"workloads": [{}], "multicast": [], "pma": False}


def rails(**ports):
    found = rails_of(ports_of(run_of(ports)).values())
    return sorted(" ".join(f"{each.id.host}:{each.id.device}" for each in rail) for rail in found)


def problems(run):
    return [(r.verdict, r.cause, r.host, r.device) for r in judge(run).results if r.verdict.is_problem]


@pytest.mark.parametrize(
    "sign",
    [lambda n: {"rail": n}, lambda n: {"switch": f"leaf{n}"}, on_subnet, lambda n: {"pci": f"0000:1{n}:00.0"}],
    ids=["stated", "switch", "subnet", "pci"],
)
def test_each_sign_outweighs_names_and_their_order(sign):
    straight = [port(device="d0", **sign(0)), port(device="d1", **sign(1))]
    crossed = [port(device="d0", **sign(1)), port(device="d1", **sign(0))]
    lacking = [port(device="d0", **sign(1))]
    assert rails(a=straight, b=crossed, c=lacking) == ["a:d0 b:d1", "a:d1 b:d0 c:d0"]


def test_leaves_are_joined_by_pci_address_though_one_host_is_cabled_crosswise():
    def host(leaves, order=(0, 1)):
        return [port(device=f"d{n}", pci=f"0000:1{n}:00.0", **on_subnet(leaves[order[n]])) for n in (0, 1)]

    near, far = (1, 3), (2, 4)
    found = rails(a=host(near), b=host(near), c=host(near, (1, 0)), d=host(far), e=host(far))
    assert found == ["a:d0 b:d0 c:d1 d:d0 e:d0", "a:d1 b:d1 c:d0 d:d1 e:d1"]


def test_one_subnet_for_all_rails_says_nothing_and_nor_does_a_link_local_one():
    def host(*numbers):
        gids = {**on_subnet(1)["gids"], "6": Gid("fe80:0:0:0:0:0:0:1", 0, subnet="fe80::/64")}
        return [port(device=f"d{n}", gids=gids) for n in numbers]

    assert rails(a=host(0, 1), b=host(1), c=host(0, 1)) == ["a:d0 c:d0", "a:d1 b:d1 c:d1"]


def test_ports_with_nothing_in_common_are_matched_in_order():
    assert rails(a=[port(device="x1"), port(device="x2")], b=[port(device="y1"), port(device="y2")]) == [
        "a:x1 b:y1",
        "a:x2 b:y2",
    ]


@pytest.mark.parametrize(
    ("devices", "expected"), [(["d2", "d0", "d1"], [2, 0]), (["d*"], [None, None]), (["*2", "*1/1"], [1, 0])]
)
def test_named_devices_are_a_map_of_rails_even_where_one_is_missing(devices, expected):
    evidence = HostEvidence()
    settings = HostSettings(devices, [], {"d1": "leaf7"}, None, 0)
    Survey("7.3", [port(device="d1", switch="lldp1"), port(device="d2", switch="lldp2")]).keep(evidence, settings)
    assert [(each.rail, each.switch) for each in evidence.ports] == list(zip(expected, ["leaf7", "lldp2"], strict=True))


def cluster(hosts="abcd", ports=2):
    run = run_of({name: [port(device=f"rxe{n}") for n in range(ports)] for name in hosts})
    add_transfer(run, "a", "b")
    return run


@pytest.mark.parametrize(("state", "advice"), [("DOWN", "rdmacheck_devices"), ("INIT", "subnet manager")])
def test_a_rail_that_is_down_everywhere_fails_and_drains_nobody(state, advice):
    run = cluster(ports=8)
    for host in run.hosts.values():
        host.ports[5].link = Link(state, 1, 0)
    assert problems(run) == [("fail", "link-down", None, None)]
    assert advice in judge(run).results[0].message


@pytest.mark.parametrize(
    ("hosts", "down", "state"), [("abcd", "cd", "INIT"), ("ab", "b", "DOWN"), ("abc", "bc", "DOWN")]
)
def test_a_port_that_is_down_fails_however_many_like_it_are(hosts, down, state):
    run = cluster(hosts)
    for name in down:
        run.hosts[name].ports[1].link = Link(state, 1, 0)
    assert problems(run) == [("fail", "link-down", name, "rxe1") for name in down]


@pytest.mark.parametrize("left", [1, 7])
@pytest.mark.parametrize("hosts", ["ab", "abcd"])
def test_a_host_with_fewer_adapters_is_named_until_that_is_said_to_be_meant(hosts, left):
    run = cluster(hosts, ports=8)
    del run.hosts["b"].ports[left:]
    assert problems(run) == [("fail", "device-missing", "b", None)]
    for host in run.hosts.values():
        host.devices_named, host.devices = True, ["rxe*"]
    assert problems(run) == [("fail", "device-missing", "b", None)]
    run.hosts["b"].devices = [each.device for each in run.hosts["b"].ports]
    assert problems(run) == []


def test_one_host_with_a_spare_adapter_makes_no_other_look_short():
    run = cluster()
    run.hosts["d"].ports.append(port(device="rxe2"))
    assert problems(run) == []


def test_a_fault_on_one_rail_does_not_excuse_a_failure_on_another():
    run = cluster("abc")
    run.hosts["b"].ports[1].link = Link("DOWN", 1, 0)
    add_transfer(run, "b", "c", {"b": {"sent_pkts": 41, "sent_bytes": 43788, "completer_retry_err": 1}})
    assert problems(run) == [("fail", "link-down", "b", "rxe1"), ("fail", "loss", None, None)]
    assert {job.retest_of.host for job in schedule_retests(parse_plan({}), run)} == {"b", "c"}


def test_ports_that_manage_nvlink_switches_get_no_traffic_and_no_blame():
    inner = {"device": "mlx5_8", "link_layer": "InfiniBand", "manages_switches": True}
    run = run_of(
        {
            name: [port(), port(link=Link(state, 1, 0), **inner)]
            for name, state in zip("abc", ("ACTIVE", "ACTIVE", "DOWN"), strict=True)
        }
    )
    jobs, _ = schedule(parse_plan(ONE_WORKLOAD), run)
    add_transfer(run, "a", "b")
    assert ({end.device for job in jobs for end in job.ends}, problems(run)) == ({"rxe0"}, [])


def test_efa_gets_no_traffic_a_skip_that_says_why_and_no_pass():
    run = run_of({name: port(identity={"driver": "efa", "node_type": "unspecified"}) for name in "ab"})
    jobs, run.omissions = schedule(parse_plan({}), run)
    skipped = [result.host for result in judge(run).results if "EFA has no RC queue pairs" in result.message]
    assert (jobs, problems(run), skipped) == ([], [("unknown", "undetermined", None, None)], ["a", "b"])


def test_a_host_alone_warns_that_its_network_was_not_tested():
    run = run_of({"a": port()})
    _, run.omissions = schedule(parse_plan(ONE_WORKLOAD), run)
    assert [(result.verdict, "network was not tested" in result.message) for result in judge(run).results] == [
        ("warn", True)
    ]


def test_the_one_port_with_a_larger_mtu_is_not_blamed():
    run = run_of({name: port(active_mtu=4096 if name == "c" else 1024) for name in "abc"})
    add_transfer(run, "a", "b")
    assert problems(run) == [("fail", "mtu-mismatch", None, None)]


@pytest.mark.parametrize(
    ("feature", "skipped"), [("atomics", {"fetch_add", "cmp_swap"}), ("uc", {"uc"}), ("ud", {"ud"})]
)
def test_a_missing_feature_is_skipped_before_anything_is_sent(feature, skipped):
    def kinds(**changes):
        run = run_of({"a": port(), "b": port(**changes)})
        jobs, omissions = schedule(parse_plan({"multicast": [], "pma": False}), run)
        assert all(omission.excused for omission in omissions)
        return {word for job in jobs if hasattr(job, "op") for word in (job.op, job.transport)}

    assert kinds() - kinds(lacks=[feature]) == skipped
