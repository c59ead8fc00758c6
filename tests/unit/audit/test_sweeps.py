"""Sweeps of our own making, for what ibsim cannot be brought to show."""

import json
from datetime import timedelta

import pytest
from click.testing import CliRunner
from msgspec import to_builtins
from msgspec.structs import replace

from ansible_collections.rdmacheck.fabric.plugins.module_utils.sweep.attributes import PortInfo
from ansible_collections.rdmacheck.fabric.plugins.module_utils.sweep.found import Earlier
from ansible_collections.rdmacheck.fabric.plugins.module_utils.sweep.port_counters import CounterReader
from ansible_collections.rdmacheck.fabric.plugins.module_utils.sweep.window import Agent
from rdmacheck.audit import parse_policy
from rdmacheck.audit.subnet.judge import audit_sweep
from rdmacheck.audit.subnet.rollover import NEED_THE_PAST, next_baseline
from rdmacheck.cli.main import rdmacheck
from rdmacheck.errors import InputError
from rdmacheck.evidence.sweep import Cable, End, Node, Sweep
from rdmacheck.reports.formats import FORMATS
from rdmacheck.reports.report import Report
from rdmacheck.results import Verdict, hosts_with
from rdmacheck.support.files import write_json
from rdmacheck.support.ibnetdiscover import load_name_map, load_wiring
from tests.unit.audit.support import NOON

LEAF = f"{0x100:016x}"
CABLING = """\
# Topology file
Switch\t8 "S-0000000000000100"\t\t# "MF0;leaf1:MQM8700/U1" enhanced port 0 lid 9 lmc 0
[1]\t"H-0000000000000001"[1](1) \t\t# "gpu1 mlx5_0" lid 1 4xHDR
[7]\t"H-0000000000000002"[1](2) \t\t# "gpu2 mlx5_0" lid 2 4xHDR

Ca\t1 "H-0000000000000001"\t\t# "gpu1 mlx5_0"
[1](1) \t"S-0000000000000100"[1]\t\t# lid 1 lmc 0 "MF0;leaf1:MQM8700/U1" lid 9 4xHDR
Ca\t1 "H-0000000000000002"\t\t# "gpu2 mlx5_0"
"""


def star(hours=0):
    """Four hosts on one switch. Cable N is that of gpu(N+1), and its end 0 is the host's."""
    nodes = {LEAF: Node(LEAF, "switch", 1, 8, "MF0;leaf1:MQM8700/U1", lid=9, capabilities=(0x1300, 0))}
    cables = []
    for number in range(1, 5):
        guid = f"{number:016x}"
        nodes[guid] = Node(guid, "adapter", 2, 1, f"gpu{number} mlx5_0", capabilities=(0x1200, 0))
        ends = End(guid, 1, lid=number), End(LEAF, number)
        for end in ends:
            end.errors, end.traffic = {}, {"port_rcv_packets": 100}
        cables.append(Cable(ends, "ACTIVE", 4, "HDR"))
    return Sweep(time=NOON + timedelta(hours=hours), nodes=nodes, cables=cables)


def problems(sweep, baseline=None, policy=None, **more):
    results = audit_sweep(sweep, baseline, policy and parse_policy(policy), NOON, **more).results
    return [(each.verdict, each.cause, each.host) for each in results if each.verdict.is_problem]


@pytest.mark.parametrize(
    ("counter", "host"),
    [("symbol_error", "gpu2"), ("port_xmit_discards", None), ("port_rcv_remote_physical_errors", None)],
)
def test_a_host_is_blamed_only_for_errors_that_its_cable_makes(counter, host):
    now = star(1)
    now.cables[1].ends[1].errors = {counter: 5000}
    assert problems(now, star()) == [("fail", "growing", host)]


@pytest.mark.parametrize("description", ["localhost mlx5_0", "MT4129 ConnectX7   Mellanox Technologies", "gpu1 mlx5_0"])
def test_an_adapter_that_names_no_one_host_drains_none_until_a_map_names_it(description):
    now = star()
    now.nodes[f"{2:016x}"].description, now.cables[1].width = description, 1
    assert problems(now) == [("fail", "odd-rate", None)]
    assert problems(now, names={f"{2:016x}": "gpu2"}) == [("fail", "odd-rate", "gpu2")]


def test_a_switch_that_restarted_drains_nobody_for_the_flaps():
    now = star(1)
    now.cables[0].ends[0].errors, now.cables[0].ends[1].traffic = {"link_downed": 2}, {"port_rcv_packets": 1}
    assert problems(now, star()) == [("fail", "link-flap", None)]


def test_a_split_port_only_warns_unless_the_policy_wants_more():
    now = star()
    now.cables[2].width = 2
    assert problems(now) == [("warn", "odd-rate", "gpu3")]
    assert problems(now, policy={"expect": {"rate": 100}}) == []
    assert problems(now, policy={"expect": {"rate": 200, "devices": "mlx5_*"}}) == [("fail", "wrong-rate", "gpu3")]


@pytest.mark.parametrize(
    ("scope", "verdict"),
    [({"hosts": "leaf1", "port": 2}, "warn"), ({"hosts": "gpu[1-2]"}, "warn"), ({"hosts": "leaf1", "port": 3}, "fail")],
)
def test_a_waiver_may_name_either_end(scope, verdict):
    now = star()
    now.cables[1].ends[0].errors = {"symbol_error": 11}
    policy = {"limits": {"symbol_error": {"max": 10}}, "waivers": {"reason": "known", "expires": "2031-01-01", **scope}}
    assert problems(now, policy=policy) == [(verdict, "over-limit", "gpu2")]


def test_what_was_not_seen_or_cannot_be_compared_is_never_a_pass():
    unread, unmanaged, stopped, other = star(), star(), star(), Sweep(time=NOON, nodes={}, cables=[])
    unread.cables[0].ends[0].errors, stopped.stopped = None, "it reached its deadline"
    for cable in unmanaged.cables:
        cable.state = "INIT"
    assert problems(unread) == [("unknown", "unreadable", "gpu1")]
    assert problems(unmanaged) == [("fail", "inactive", None)]
    assert problems(stopped) == [("unknown", "undetermined", None)]
    assert problems(star(), other) == [("unknown", "no-baseline", None)]
    assert problems(star(), star(1)) == [("unknown", "baseline-newer", None)]


def test_congestion_is_ranked_by_its_growth_and_does_not_fail():
    before, now = star(), star(1)
    for index, (old, new) in enumerate([(10**9, 10**9 + 5), (0, 700)]):
        before.cables[index].ends[0].errors = {"port_xmit_wait": old}
        now.cables[index].ends[0].errors = {"port_xmit_wait": new}
    ranked = audit_sweep(now, before).ranking.congested
    assert [(hop.sender, hop.wait_ticks) for hop in ranked] == [("gpu2 mlx5_0/1", 700), ("gpu1 mlx5_0/1", 5)]
    assert problems(now, before) == []


@pytest.mark.parametrize("limit", [{"max": 5}, {"min": 0}, {"per_hour": 5}])
def test_a_limit_names_the_ports_that_lack_its_counter(limit):
    now, policy = star(1), {"limits": {"port_xmit_wait": limit}}
    assert problems(now, star(), policy) == []
    now.nodes[f"{2:016x}"].capabilities = (0x0200, 0)
    before = replace(star(), nodes=now.nodes)
    (finding,) = [each for each in audit_sweep(now, before, parse_policy(policy)).results if each.verdict.is_problem]
    assert (finding.verdict, finding.cause) == ("warn", "unused-limit")
    assert "port_xmit_wait was not applied to 1 port without that counter: gpu2 mlx5_0/1." in finding.message


def test_a_limit_per_hour_says_so_where_the_baseline_did_not_read_a_port():
    before, now = star(), star(1)
    before.cables[0].ends[0].errors, now.cables[0].ends[0].errors = None, {"port_xmit_wait": 10**9}
    assert problems(now, before, {"limits": {"port_xmit_wait": {"per_hour": 5}}}) == [("warn", "unused-limit", None)]


def test_a_policy_has_its_width_applied():
    now = star()
    now.cables[2].width = 2
    assert problems(now, policy={"expect": {"width": 4, "rate": 100}}) == [("fail", "wrong-width", "gpu3")]
    assert problems(now, policy={"expect": {"width": 4, "rate": 100, "devices": "hfi*"}})[0][1] == "odd-rate"


def test_lost_lanes_do_not_pass_for_want_of_a_majority():
    now = star()
    now.cables[0].width = now.cables[1].width = 1
    assert problems(now) == [("warn", "link-narrow", "gpu1"), ("warn", "link-narrow", "gpu2")]
    assert problems(now, policy={"expect": {"width": 1}}) == []


def test_the_single_lane_of_a_split_xdr_port_drains_nobody():
    now = star()
    for cable in now.cables:
        cable.speed = "XDR"
    now.cables[0].width = 1
    assert problems(now) == [("warn", "odd-rate", "gpu1")]


def with_new_guid(sweep, old, description):
    new = "f" * 16
    sweep.nodes[new] = replace(sweep.nodes.pop(old), guid=new, description=description)
    for end in (end for cable in sweep.cables for end in cable.ends if end.node == old):
        end.node = new
    return sweep


def test_a_switch_that_was_replaced_drains_only_a_host_that_was_left_out_until_it_is_back():
    first, second = (with_new_guid(star(hours), LEAF, "Quantum Mellanox Technologies") for hours in (1, 2))
    assert problems(first, star()) == [("warn", "swapped", None)]
    del first.nodes[f"{4:016x}"], first.cables[3]
    assert problems(first, star()) == [("fail", "link-down", "gpu4"), ("warn", "swapped", None)]
    assert problems(second, next_baseline(audit_sweep(first, star()), NEED_THE_PAST)) == []


def test_a_new_card_is_told_from_another_host_in_its_place():
    old, factory, before = f"{2:016x}", "MT4129 ConnectX7 Mellanox Technologies", star()
    assert problems(with_new_guid(star(1), old, "gpu9 mlx5_0"), before) == [("fail", "miscabled", "gpu2")]
    now = with_new_guid(star(1), old, factory)
    before.nodes[old].description = factory
    for sweep in before, now:
        sweep.nodes[f"{3:016x}"].description = factory
    assert problems(now, before, names={old: "gpu2"}) == [("warn", "swapped", None)]


def test_a_cable_that_is_out_under_a_waiver_fails_when_that_expires():
    first, second = star(1), star(2)
    for sweep in first, second:
        del sweep.nodes[f"{4:016x}"], sweep.cables[3]
        sweep.cables[0].ends[1].errors = {"link_downed": 3}
    policy = parse_policy({"waivers": {"hosts": "leaf1", "reason": "on order", "expires": "2031-01-01"}})
    baseline = next_baseline(audit_sweep(first, star(), policy, NOON), NEED_THE_PAST)
    assert problems(second, baseline) == [("fail", "link-down", "gpu4"), ("warn", "old-errors", "gpu1")]


def test_data_counters_that_were_not_read_are_told_of():
    now = star()
    now.cables[0].ends[0].traffic = None
    assert (now.is_whole, problems(now)) == (False, [("warn", "unreadable", None)])


def test_a_repeat_knows_no_adapter_by_a_lid_that_was_shared():
    sweep = star()
    sweep.cables[1].ends[0].lid = 1
    for cable in sweep.cables:
        cable.ends[0].guid = cable.ends[0].node
    earlier = Earlier(to_builtins(sweep))
    assert [port for port in range(1, 5) if earlier.adapter_beyond((LEAF, port))] == [3, 4]


def test_a_flap_stays_in_view_until_its_host_is_accepted():
    first, second = star(1), star(2)
    first.cables[0].ends[1].errors = second.cables[0].ends[1].errors = {"link_downed": 3}
    judged = audit_sweep(first, star())
    assert problems(second, next_baseline(judged, NEED_THE_PAST)) == [("fail", "link-flap", "gpu1")]
    assert problems(second, next_baseline(judged, NEED_THE_PAST, ["gpu1"])) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_command_holds_a_sweep_against_a_cabling_file(tmp_path, encoding):
    write_json(tmp_path / "sweep.json.gz", star())
    (tmp_path / "cabling").write_text(CABLING, encoding, newline="\r\n")
    arguments = ["audit", f"{tmp_path}/sweep.json.gz", "--cabling", f"{tmp_path}/cabling", "--format", "json"]
    done = CliRunner().invoke(rdmacheck, arguments)
    found = [(each["cause"], each["host"]) for each in json.loads(done.stdout)["results"] if each["cause"]]
    assert (done.exit_code, found) == (1, [("miscabled", "gpu2"), ("new", "gpu3"), ("new", "gpu4")])


@pytest.mark.parametrize(
    ("load", "text", "complaint"),
    [
        (load_wiring, CABLING.rpartition("Ca\t")[0], "line 4: .* cut short"),
        (load_wiring, CABLING + '[1] "S-0000000000000100"[1]', "line 9: .* another cable on line 4"),
        (load_wiring, "$ ibnetdiscover\n" + CABLING, "line 1: .* no part of"),
        (load_wiring, "", "holds no cable"),
        (load_name_map, '0x1 "a"\nleaf2 0x2\n', "line 2: expected a GUID"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, load, text, complaint):
    (tmp_path / "file").write_text(text)
    with pytest.raises(InputError, match=complaint):
        load(tmp_path / "file")


@pytest.mark.parametrize("name", sorted(set(FORMATS) - {"drain"}))
def test_every_format_names_the_cable_and_keeps_a_description_as_text(name):
    now = star(1)
    now.nodes[LEAF].description = "<b>leaf\x1b"
    now.cables[1].ends[1].errors = {"port_xmit_discards": 5000, "port_xmit_wait": 9}
    report = Report.of_sweep(now, star())
    text = FORMATS[name].write(report)
    assert ("gpu2 mlx5" in text, "\x1b" in text, hosts_with(Verdict.FAIL, report.results)) == (True, False, set())
    assert name not in ("html", "junit", "markdown") or "<b>leaf" not in text


def answer_with(fields):
    answer = bytearray(256)
    for offset, value in fields.items():
        answer[64 + offset : 64 + offset + len(value)] = value
    return bytes(answer)


@pytest.mark.parametrize(
    ("mask", "mask2", "speed"),
    [(b"\0\0", b"\0\0", "QDR"), (b"\x40\0", b"\x08\0", "NDR"), (b"\xc0\0", b"\x08\0", "XDR")],
)
def test_a_speed_field_counts_only_with_its_capability(mask, mask2, speed):
    port = PortInfo(answer_with({22: mask, 31: b"\x10\x04", 35: b"\x40", 56: b"\x20", 60: mask2, 62: b"\x80"}))
    assert (port.width, port.speed(port)) == (2, speed)


def test_an_agent_with_wide_errors_is_asked_once_a_port():
    end = {"port": 3}
    task = CounterReader(Agent(5, 0)).read([end])
    next(task)
    assert task.send(answer_with({2: b"\x12\0", 7: b"\x40"}))[1:] == (0x1D, 3)
    with pytest.raises(StopIteration):
        task.send(answer_with({15: b"\x07", 72: (2**40).to_bytes(8)}))
    assert (end["errors"], end["traffic"]) == ({"symbol_error": 2**40}, {"port_xmit_data": 7})
