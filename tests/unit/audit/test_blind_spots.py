"""Ways in which a bad port could slip past an audit unremarked."""

import pytest

from rdmacheck.audit import audit, load_snapshot, parse_policy, save_snapshot
from rdmacheck.audit.sources.pasted import parse_pasted
from rdmacheck.errors import InputError
from rdmacheck.evidence.snapshot import failed_host
from rdmacheck.results import overall
from tests.lab.support import rdmacheck
from tests.unit.audit.support import (
    MLX5,
    audit_command,
    card,
    card_files,
    findings,
    fleet,
    folder,
    host,
    judge,
    with_cause,
    write_tree,
)

A, B = "0002:c903:0000:000a", "0002:c903:0000:000b"
SOUND_LINK = "link mlx5_0/1 rx_write_requests 0 out_of_buffer 0\n"


def with_unreadable(counter, error):
    device = card()
    counters = device.ports["1"].counters["counters"]
    del counters.values[counter]
    counters.errors[counter] = error
    return device


@pytest.mark.parametrize(
    "now", [card(folders={"hw_counters": folder(**MLX5)}), with_unreadable("symbol_error", "unsupported")]
)
def test_an_error_counter_that_the_baseline_had_may_not_go_away(now):
    assert findings(judge(now, card())) == {("unknown", "unreadable")}


def test_a_counter_that_the_baseline_could_not_read_is_said_to_go_unjudged():
    results = judge(
        card(link_downed=9), with_unreadable("link_downed", "EIO"), {"limits": {"link_downed": {"max": 10}}}
    )
    assert with_cause(results, "no-baseline").details["values"] == {"link_downed": 9}


@pytest.mark.parametrize("limits", [{"cc_rx_ce_pkts": {"max": 0}}, {"port_xmit_wait": {"per_hour": 1}}])
def test_a_limit_that_could_not_be_applied_is_named(limits):
    result = with_cause(judge(card(), policy={"limits": limits}), "unused-limit")
    assert (result.verdict, next(iter(limits)) in result.message) == ("warn", True)


def test_flaps_that_the_kernel_counts_since_a_reboot_fail_though_they_equal_the_old_count():
    def rxe(**counters):
        return card(driver=None, parent="eth0", folders={"hw_counters": folder(**counters)})

    results = judge(rxe(link_downed=3), rxe(link_downed=3), boot_id="second")
    assert findings(results) == {("warn", "reboot"), ("fail", "link-flap")}


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ({"symbol_error": 5000}, {"symbol_error": 5000}),
        ({"symbol_error": 5000}, {"symbol_error": 5010}),
        ({"link_downed": 3}, {"link_downed": 3}),
        ({"link_downed": 3, "port_xmit_discards": 9}, {"link_downed": 5}),
    ],
)
def test_errors_that_may_have_survived_a_reboot_warn_though_the_traffic_was_cleared(before, now):
    results = judge(card(port_xmit_data=5, **now), card(**before), hours=24, boot_id="second", uptime=600.0)
    assert (overall(results), with_cause(results, "survived").details["values"]) == ("warn", now)


@pytest.mark.parametrize(
    ("before", "now", "cause"),
    [
        ({"symbol_error": 5000}, {"symbol_error": 9000}, "growing"),
        ({"link_downed": 3}, {"link_downed": 6}, "link-flap"),
        ({"symbol_error": 5000, "port_rcv_errors": 4}, {"symbol_error": 5000}, "growing"),
    ],
)
def test_errors_across_a_reboot_fail_if_they_rose_or_their_like_were_cleared(before, now, cause):
    assert ("fail", cause) in findings(judge(card(**now), card(**before), hours=24, boot_id="second", uptime=600.0))


def test_a_wrap_that_ends_on_zero_is_growth_too():
    assert ("fail", "growing") in findings(judge(card(packet_seq_err=0), card(packet_seq_err=4_200_000_000)))


def test_a_swapped_card_that_was_not_cabled_again_fails():
    results = judge(card(node_guid=B, state="DOWN"), card(node_guid=A))
    assert findings(results) == {("warn", "swapped"), ("fail", "link-down")}


def test_a_card_has_vanished_though_an_excluded_device_took_its_name():
    before = host({"mlx5_0": card(node_guid=A), "mlx5_1": card(node_guid=B)}, excluded=["mlx5_2"])
    now = host({"mlx5_0": card(node_guid=A)}, hours=1, excluded=["mlx5_1"])
    assert findings(audit(fleet(a=now), fleet(a=before))) == {("fail", "vanished")}


@pytest.mark.parametrize("blank", [{"hosts": None}, {"hosts": []}, {"devices": []}, {"counter": None}])
def test_a_blank_key_does_not_widen_a_waiver(blank):
    with pytest.raises(InputError, match="would waive them all"):
        parse_policy({"waivers": [{"reason": "cables", "expires": "2030-01-31", **blank}]})


def test_a_link_layer_that_cannot_exist_is_refused():
    with pytest.raises(InputError, match="matches no link layer"):
        parse_policy({"expect": {"devices": "link_layer:IB", "ports": 1}})


@pytest.mark.parametrize("line", ["> link mlx5_1/1 out_of_buffer 7", "gpu2: SymbolErrorCounter:......65535"])
def test_pasted_counters_behind_a_prefix_are_not_dropped(line):
    assert overall(audit(parse_pasted(SOUND_LINK + line, "paste"))) in ("warn", "fail")


def test_a_pasted_query_that_failed_is_unknown():
    pasted = parse_pasted(SOUND_LINK + "$ rdma statistic show link mlx5_1/1\nerror: Invalid argument\n", "paste")
    assert ("unknown", "unreadable") in findings(audit(pasted))


@pytest.mark.parametrize(
    "missed",
    [{"b": failed_host("down")}, {"b": host(card(error="no answer"))}, {"b": host(card(link_downed=1), hours=-5)}, {}],
    ids=["host down", "device stuck", "older reading", "left out by --limit"],
)
def test_replacing_the_baseline_keeps_a_host_that_was_missed(tmp_path, missed):
    last, tonight = tmp_path / "last.json", fleet(a=host(hours=24), **missed)
    tonight.limit = None if missed else "a"
    save_snapshot(fleet(a=host(), b=host()), last)
    save_snapshot(tonight, tmp_path / "tonight.json")
    audit_command(tmp_path / "tonight.json", "--baseline", last, "--save", last)
    assert load_snapshot(last).hosts["a"].time == tonight.hosts["a"].time
    later = fleet(a=host(hours=48), b=host(card(link_downed=1), hours=48))
    assert with_cause(audit(later, load_snapshot(last)), "link-flap").host == "b"


def test_selectors_may_have_commas_and_capitals(tmp_path):
    write_tree(tmp_path, card_files("mlx5_0") | card_files("mlx5_1") | card_files("mlx5_2"))
    _, document = audit_command("--sysfs-root", tmp_path, "--exclude", "MLX5_0, Name:mlx5_1")
    assert {result["device"] for result in document["results"]} == {"mlx5_2"}


@pytest.mark.parametrize("command", [["snapshot", "-i", "FILE", "-o", "FILE"], ["audit", "FILE", "--save", "FILE"]])
def test_an_input_is_never_overwritten(tmp_path, command):
    (tmp_path / "FILE").write_text(SOUND_LINK)
    done = rdmacheck(*command, cwd=tmp_path)
    assert (done.returncode, (tmp_path / "FILE").read_text()) == (2, SOUND_LINK)
    assert "would overwrite" in done.stderr
