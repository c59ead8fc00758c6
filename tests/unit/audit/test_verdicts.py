"""The verdicts that need no policy."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rdmacheck.audit import audit, parse_policy
from rdmacheck.evidence.snapshot import failed_host
from tests.unit.audit.support import MLX5, STANDARD, card, findings, fleet, folder, growth, host, judge, with_cause

A, B = "0002:c903:0000:000a", "0002:c903:0000:000b"


@pytest.mark.parametrize(
    ("counter", "top"),
    [("symbol_error", 65535), ("link_downed", 255), ("local_link_integrity_errors", 15), ("packet_seq_err", 2**32 - 1)],
)
def test_saturation_fails_though_the_counter_does_not_move(counter, top):
    assert findings(judge(card(**{counter: top}), card(**{counter: top}))) == {("fail", "saturated")}
    assert findings(judge(card(**{counter: top - 1}), card(**{counter: top - 1}))) == {("warn", "old-errors")}


@pytest.mark.parametrize(
    ("grown", "hours", "verdict"),
    [(120, 1, "warn"), (121, 1, "fail"), (2880, 24, "warn"), (2881, 24, "fail"), (1, 0, "warn"), (3, 0, "fail")],
)
def test_growth_is_held_against_an_hourly_limit(grown, hours, verdict):
    assert findings(judge(card(symbol_error=9 + grown), card(symbol_error=9), hours=hours)) == {(verdict, "growing")}


def test_a_failure_says_where_what_how_much_and_what_to_try():
    assert judge(card(symbol_error=900), card(), hours=3)[0].message == (
        "gpu1 mlx5_0/1: symbol_error (minor errors on a physical lane) grew by 900 in 3 h: 300 an hour, above its limit"
        " of 120. Reseat, clean or replace the cable and transceivers, and read the switch port's counters."
    )


def test_a_flap_that_has_healed_fails():
    assert findings(judge(card(link_downed=3), card(link_downed=2), hours=24)) == {("fail", "link-flap")}


def test_congestion_on_a_busy_port_is_no_error():
    results = judge(card(port_xmit_wait=3_000_000_000), card())
    assert findings(results) == set()
    assert growth(results)["counters"]["counters/port_xmit_wait"] == 3_000_000_000


@pytest.mark.parametrize("counter", ["roce_adp_retrans", "roce_adp_retrans_to"])
@pytest.mark.parametrize(("grown", "found"), [(0, set()), (16, {("warn", "growing")}), (10**6, {("fail", "growing")})])
def test_adaptive_retransmissions_are_resends(counter, grown, found):
    before, now = (card(folders={"hw_counters": folder(**{counter: value})}) for value in (0, grown))
    assert findings(judge(now, before)) == found


@pytest.mark.parametrize(
    ("driver", "counter"),
    [
        ("mlx5_core", "rnr_nak_retry_err"),
        ("bnxt_en", "rnr_naks_rcvd"),
        ("ice", "RNR received"),
        ("mlx4_ib", "sq_num_rnr"),
    ],
)
def test_another_hosts_slow_receiver_fails_this_one_only_by_policy(driver, counter):
    before, now = (card(driver=driver, folders={"hw_counters": folder(**{counter: value})}) for value in (0, 10**7))
    assert findings(judge(now, before)) == {("warn", "growing")}
    assert findings(judge(now, before, {"limits": {counter: {"per_hour": 100}}})) == {("fail", "growing")}


def test_management_packets_on_an_idle_port_are_reported_and_not_judged():
    results = judge(card(port_xmit_data=1072, port_xmit_packets=11), card())
    assert findings(results) == set()
    assert (growth(results)["tx_bytes"], growth(results)["tx_packets"], growth(results)["rx_bytes"]) == (288, 1, 0)


def test_a_bond_may_carry_more_than_its_rate():
    results = judge(card(rate=1.0, port_xmit_data=10**15), card(rate=1.0))
    assert (findings(results), growth(results)["tx_bytes"]) == (set(), (10**15 - 1000) * 4)


def test_a_software_device_has_no_rate_to_check_and_ack_deferred_is_no_error():
    def rxe(rate, acks):
        return card(driver=None, rate=rate, folders={"hw_counters": folder(ack_deferred=acks, send_err=0)})

    assert findings(judge(rxe(2.5, 10**9), rxe(10.0, 0), {"expect": {"rate": 100}})) == set()


def test_link_changes():
    assert findings(judge(card(state="DOWN"))) == {("warn", "inactive")}
    assert findings(judge(card(state="DOWN"), card(state="DOWN"))) == {("warn", "inactive")}
    assert findings(judge(card(state="INIT"), card())) == {("fail", "link-down")}
    assert findings(judge(card(rate=200.0), card())) == {("warn", "rate-fell")}
    assert findings(judge(card(state=None))) == {("warn", "no-state")}


def test_another_monitors_reset_is_named_and_does_not_hide_errors():
    before = card(symbol_error=60_000, port_xmit_data=10**12)
    results = judge(card(port_xmit_data=5), before)
    assert (findings(results), growth(results)["tx_bytes"]) == ({("warn", "reset")}, 20)
    assert ("fail", "growing") in findings(judge(card(symbol_error=5000), before))


def test_a_reboot_is_named_and_counters_count_from_it():
    results = judge(card(port_xmit_data=1500, link_downed=1), card(symbol_error=900), boot_id="second", uptime=600.0)
    assert findings(results) == {("warn", "reboot"), ("warn", "growing")}
    assert (growth(results)["tx_bytes"], growth(results)["seconds"]) == (6000, 600)


def test_errors_since_a_reboot_fail_even_below_the_old_count():
    results = judge(card(symbol_error=800), card(symbol_error=900), hours=24, boot_id="second", uptime=7200.0)
    assert findings(results) == {("warn", "reboot"), ("fail", "growing")}


def test_a_device_that_was_made_again_is_named():
    results = judge(card(ifindex=4, port_xmit_data=1001), card(ifindex=3))
    assert (findings(results), growth(results)["tx_bytes"]) == ({("warn", "reset")}, 4004)


def test_a_wrap_is_named_and_counted_across():
    results = judge(card(packet_seq_err=5), card(packet_seq_err=2**32 - 10))
    assert with_cause(results, "wrap").details["counters"] == ["packet_seq_err"]
    assert growth(results)["counters"] == {"hw_counters/packet_seq_err": 15}


def test_a_far_fall_is_a_wrap_only_if_the_ports_packets_cover_it():
    before = card(rx_write_requests=2**31)
    assert findings(judge(card(rx_write_requests=7, port_rcv_packets=10**10), before)) == set()
    assert findings(judge(card(rx_write_requests=7), before)) == {("warn", "reset")}


def test_a_falling_gauge_is_no_reset():
    before, now = (card(driver="bnxt_en", folders={"hw_counters": folder(active_qps=n, dup_req=0)}) for n in (90, 2))
    assert findings(judge(now, before)) == set()


def test_an_optional_counter_may_come_go_and_restart():
    def optional(**values):
        return card(folders={"hw_counters": folder(**MLX5), "netlink": folder(**MLX5, **values)})

    for before, now, deltas in [
        (optional(cc_rx_ce_pkts=50), optional(), {}),
        (optional(), optional(cc_rx_ce_pkts=50), {}),
        (optional(cc_rx_ce_pkts=50), optional(cc_rx_ce_pkts=3), {"netlink/cc_rx_ce_pkts": 3}),
    ]:
        results = judge(now, before)
        assert (findings(results), growth(results)["counters"]) == (set(), deltas)


def test_a_counter_in_both_sysfs_and_netlink_gives_one_finding():
    before, now = (card(folders=dict.fromkeys(("hw_counters", "netlink"), folder(out_of_buffer=n))) for n in (0, 9999))
    assert with_cause(judge(now, before), "growing").details["source"] == "hw_counters/out_of_buffer"


def test_renamed_devices_are_followed_even_when_they_trade_names():
    before = {"mlx5_0": card(node_guid=A, symbol_error=5000), "mlx5_1": card(node_guid=B)}
    now = {"mlx5_1": card(node_guid=A, symbol_error=5000), "mlx5_0": card(node_guid=B)}
    assert findings(judge(now, before)) == {("warn", "renamed"), ("warn", "old-errors")}
    renamed = judge({"rocep68s0": card(pci="0000:44:00.0", symbol_error=999)}, {"mlx5_0": card(pci="0000:44:00.0")})
    assert findings(renamed) == {("warn", "renamed"), ("fail", "growing")}


def test_a_swapped_card_is_not_compared():
    results = judge(card(node_guid=B, symbol_error=9000, port_xmit_data=10**15), card(node_guid=A))
    assert findings(results) == {("warn", "swapped"), ("warn", "old-errors")}
    assert not any("since_baseline" in result.details for result in results)


def test_a_vanished_device_fails_though_another_took_its_name():
    before = {"mlx5_0": card(node_guid=A), "mlx5_1": card(node_guid=B)}
    result = with_cause(judge({"mlx5_0": card(node_guid=B)}, before), "vanished")
    assert (result.verdict, A in result.message) == ("fail", True)
    assert findings(judge({}, before)) == {("fail", "vanished")}
    assert findings(judge({"mlx5_0": card(node_guid=A)}, before, excluded=["mlx5_1"])) == set()


def test_an_unreachable_host_is_unknown_and_has_not_lost_its_devices():
    results = audit(fleet(a=failed_host("timed out"), b=host()), fleet(a=host(), b=host()))
    assert {(result.host, result.verdict) for result in results} == {("a", "unknown"), ("b", "pass")}


def test_a_baseline_that_cannot_serve_is_named():
    assert findings(judge(card(), card(), hours=-1)) == {("unknown", "baseline-newer")}
    assert ("unknown", "no-baseline") in findings(audit(fleet(a=host()), fleet(b=host())))
    assert ("unknown", "no-baseline") in findings(audit(fleet(a=host()), fleet(a=failed_host("down"))))
    both = fleet(a=host(), b=host())
    assert findings(audit(both, fleet(a=failed_host("down"), b=host()))) == {("warn", "no-baseline")}
    assert findings(audit(fleet(a=host()), fleet(a=host(), b=host()))) == {("warn", "not-audited")}


def test_uptime_outweighs_a_stepped_clock():
    results = audit(fleet(a=host(card(symbol_error=500), hours=900, uptime=3700.0)), fleet(a=host(uptime=100.0)))
    assert findings(results) == {("fail", "growing")}


_VALUES = st.fixed_dictionaries({name: st.integers(0, 2**32 - 1) for name in [*STANDARD, *MLX5]})


@given(_VALUES, _VALUES, st.sampled_from(["first", "second"]))
def test_no_delta_is_negative_or_beyond_the_counters_range(before, now, boot_id):
    deltas = growth(judge(card(**now), card(**before), boot_id=boot_id))["counters"]
    assert all(0 < delta < 2**32 for delta in deltas.values())
    assert all(delta <= now[path.split("/")[1]] for path, delta in deltas.items() if path.startswith("counters/"))


@pytest.mark.parametrize(
    ("odd", "cause"),
    [({"rate": 200.0}, "odd-rate"), ({"firmware": "28.39.1"}, "odd-firmware"), ({"mtu": 2044}, "odd-mtu")],
)
def test_the_odd_one_out_is_pointed_out(odd, cause):
    result = with_cause(audit(fleet(a=host(), b=host(), c=host(card(**odd)))), cause)
    assert (result.host, result.verdict) == ("c", "warn")
    assert findings(audit(fleet(a=host(), c=host(card(**odd))))) == set()


def test_other_groups_other_models_and_other_rails_are_not_odd():
    hosts = {f"gpu{n}": host(groups=["site", "gpu"]) for n in range(9)}
    hosts |= {f"store{n}": host(card(rate=100.0), groups=["site", "storage"]) for n in range(3)}
    hosts["gpu9"] = host(card(board_id="OTHER", firmware="1.0"), groups=["site", "gpu"])
    assert findings(audit(fleet(**hosts))) == set()
    rails = {"mlx5_0": card(), "mlx5_1": card(), "mlx5_2": card(), "mlx5_3": card(rate=100.0)}
    assert findings(audit(fleet(a=host(rails), b=host(rails), c=host(rails)))) == set()
    assert findings(audit(fleet(a=host(rails)))) == {("warn", "odd-rate")}


def test_what_a_policy_allows_is_not_odd():
    snapshot = fleet(a=host(), b=host(), c=host(card(firmware="28.42.1")))
    assert findings(audit(snapshot, policy=parse_policy({"expect": {"firmware": "28.4*"}}))) == set()
