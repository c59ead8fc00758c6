"""The main job on the real driver."""

from tests.kernel.support import LONG_ACK_TIMEOUT, TRANSFERS_ONLY, Validation, assert_exact_to_the_byte

GUESTS = ["node1", "node2", "node3"]


def assert_multicast_as_released(validation):
    results = validation.of("multicast")
    assert [result["verdict"] for result in results] == ["pass"] * 2 * len(GUESTS)
    assert all(result["details"]["hears_itself"] for result in results)


def test_the_default_plan_passes_to_the_byte(new_lab):
    validation = Validation(new_lab, GUESTS)
    validation.assert_passed()
    assert not any(result["emulated"] for result in validation.results)
    assert_exact_to_the_byte(validation.of("accounting"))
    assert {result["details"]["from"] for result in validation.of("accounting")} == set(GUESTS)
    assert_multicast_as_released(validation)
    assert sorted(result["host"] for result in validation.of("pma") if result["verdict"] == "pass") == GUESTS
    for result in validation.of("pma"):
        assert result["details"]["rule"] == "exact"
        assert {answer["route"] for answer in result["details"]["answers"].values()} == {"ud"}


def test_6_12_accounts_for_packets_and_says_why_pma_is_skipped(old_lab):
    validation = Validation(old_lab, GUESTS)
    validation.assert_passed()
    assert all("Bytes were not checked" in result["message"] for result in validation.of("accounting"))
    assert_multicast_as_released(validation)
    assert validation.verdicts("pma") == {"skip"}
    assert all("rxe has one from Linux 7.2" in result["message"] for result in validation.of("pma"))


def test_6_12_accounts_for_bytes_with_nftables_and_leaves_no_rule(old_lab):
    validation = Validation(old_lab, GUESTS[1:], nftables=True, **TRANSFERS_ONLY, **LONG_ACK_TIMEOUT)
    validation.assert_passed()
    assert_exact_to_the_byte(validation.of("accounting"))
    for result in validation.of("accounting"):
        assert result["details"]["sources"]["requester"]["tx_bytes"] == "nftables"
    assert [old_lab.run(node, "nft list ruleset").stdout for node in GUESTS[1:]] == ["", ""]


def test_a_released_kernel_fails_the_proposed_loopback(new_lab):
    groups = [{"group": group, "loopback": "proposed"} for group in ("239.192.0.7", "ff05::7")]
    validation = Validation(new_lab, GUESTS[:2], workloads=[], pma=False, multicast=groups)
    assert validation.status == 1
    assert {result["host"] for result in validation.findings()} == set(GUESTS[:2])
    for result in validation.findings():
        assert result["check"] == "multicast"
        assert "attaching alone delivered nothing" in result["message"]
    assert any("the sending queue pair heard itself" in result["message"] for result in validation.findings())


def test_perftest_meets_a_low_floor_and_misses_a_low_ceiling(new_lab):
    floors = {"bandwidth_gbps": 0.0001, "latency_us": 0.5, "iterations": 20}
    validation = Validation(
        new_lab, GUESTS[:2], topology="sample", sample=1, workloads=[], floors=floors, **TRANSFERS_ONLY
    )
    assert validation.status == 1
    assert validation.verdicts("bandwidth") == {"pass"}
    assert validation.verdicts("latency") == {"fail"}
    assert "us against a ceiling of 0.5" in validation.of("latency")[0]["message"]
