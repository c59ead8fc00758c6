"""A job's bytes: on each driver, against each other, against IP, and against their peers."""

import pytest

from rdmacheck.catalogue import drivers
from rdmacheck.evidence.silence import LEFT_THE_PLAY
from rdmacheck.evidence.snapshot import NetworkInterface, failed_host
from tests.unit.account.jobs import MB, Job, only, problems

NO_BYTES = ("sent_bytes", "rcvd_bytes")
TOO_LITTLE = ("fail", "transport", "not-rdma", None)


@pytest.mark.parametrize("driver", sorted(set(drivers()) - {"cxgb4"}))
def test_every_driver_with_byte_counters_gives_the_bytes_and_packets(driver):
    judged = Job(driver=driver).send("n1", "n2", 8 * MB).judge(min_bytes=8 * MB)
    sender, receiver = judged.figures.hosts.values()
    assert (sender.tx_bytes, sender.tx_packets, sender.rx_bytes) == (8 * MB, 2000, 0)
    assert (receiver.rx_bytes, receiver.rx_packets, receiver.tx_bytes) == (8 * MB, 2000, 0)
    assert (problems(judged), judged.figures.outside_bytes) == (set(), 0)


def test_a_driver_that_counts_no_traffic_says_so_and_cannot_meet_min_bytes():
    judged = Job(driver="cxgb4").judge()
    assert (judged.figures.tx_bytes, problems(judged)) == (None, set())
    assert {r.verdict for r in judged.results if r.check in ("traffic", "balance", "transport")} == {"skip"}
    assert problems(Job(driver="cxgb4").judge(min_bytes=1)) == {("unknown", "transport", "unsupported", None)}


def test_packets_alone_balance_and_bound_the_bytes():
    job = Job(driver="rxe", without=NO_BYTES).send("n1", "n2", 8 * MB)
    assert only(job.judge(), "balance").details == {"unit": "packets", "sent": 2000, "received": 2000}
    assert job.judge().figures.bounds["rdma_bytes"] == (0, 2000 * 4352)
    assert problems(job.judge(min_bytes=MB)) == {("unknown", "transport", "unsupported", None)}
    assert "n[1-2] cannot count bytes" in only(job.judge(min_bytes=MB), "transport").message
    assert problems(job.judge(min_bytes=100 * MB)) == {TOO_LITTLE}


def test_drivers_that_count_different_headers_are_compared_in_packets():
    job = Job(driver=["rxe", "mlx5"]).move("n1", "tx", 8 * MB, 2000).move("n2", "rx", 8 * MB + 28000, 2000)
    assert (only(job.judge(), "balance").details["unit"], problems(job.judge())) == ("packets", set())


def test_traffic_with_other_hosts_is_shown_and_is_no_loss():
    for direction, outside in (("tx", 2 * MB), ("rx", -2 * MB)):
        job = Job().send("n1", "n2", 8 * MB).move("n1", direction, 2 * MB)
        judged = job.judge()
        assert (problems(judged), judged.figures.outside_bytes) == (set(), outside)
        assert "hosts outside the set" in only(judged, "balance").message
        assert problems(job.judge({"job": {"max_outside_share": 0.1}})) == {("fail", "balance", "unbalanced", None)}
        assert problems(job.judge({"job": {"max_outside_share": 0.3}})) == set()


def test_multicast_and_loopback_are_no_fault():
    multicast = Job(3).send("n1", "n2", 8 * MB).move("n3", "rx", 8 * MB).judge()
    assert (problems(multicast), "multicast" in only(multicast, "balance").message) == (set(), True)
    loopback = Job(1, driver="rxe").send("n1", "n1", 8 * MB).judge()
    assert (problems(loopback), loopback.figures.ip_tx_bytes) == (set(), 0)


def test_equal_packets_with_unequal_bytes_warn_unless_it_is_the_rounding_of_words():
    def judged(received):
        return Job().move("n1", "tx", 8 * MB, 2000).move("n2", "rx", received, 2000).judge()

    assert problems(judged(8 * MB - 4)) == set()
    assert problems(judged(7 * MB)) == {("warn", "balance", "counter-skew", None)}


def test_min_bytes_is_met_to_the_byte_and_by_a_set_that_only_receives():
    job = Job(1).move("n1", "rx", 8 * MB)
    assert (problems(job.judge(min_bytes=8 * MB)), problems(job.judge(min_bytes=8 * MB + 1))) == (set(), {TOO_LITTLE})


def test_a_fall_back_to_the_management_network_warns_and_fails_a_limit():
    job = Job().carry("n1", "mgmt0", 50 * MB)
    assert problems(job.judge()) == {("warn", "transport", "not-rdma", None)}
    assert "50 MB over ordinary IP (mostly on mgmt0)" in only(job.judge(), "transport").message
    assert problems(job.judge(min_bytes=MB)) == problems(job.judge({"job": {"max_ip_share": 0.5}})) == {TOO_LITTLE}


def test_one_host_that_fell_back_is_named_though_the_rest_meet_min_bytes():
    judged = Job(3).send("n1", "n2", 80 * MB).carry("n3", "eth0", 50 * MB).judge(min_bytes=MB)
    assert "n3 sent more by IP than by RDMA" in only(judged, "transport", "warn").message


@pytest.mark.parametrize(
    ("driver", "carried", "ip", "bounds"),
    [
        ("rxe", 9 * MB + 28000, MB, None),
        ("mlx5", 9 * MB, 9 * MB, None),
        ("bnxt_re", MB, MB, None),
        ("bnxt_re", 9 * MB + 28000, None, (MB, 9 * MB + 28000)),
    ],
)
def test_rdma_is_taken_out_of_an_interface_only_where_it_may_be_in_it(driver, carried, ip, bounds):
    figures = Job(driver=driver).send("n1", "n2", 8 * MB).carry("n1", "eth0", carried).judge().figures
    assert (figures.ip_tx_bytes, figures.bounds.get("ip_tx_bytes")) == (ip, bounds)


def test_a_share_of_ip_that_rests_on_an_unmeasured_fact_is_unknown():
    job = Job(driver="bnxt_re").send("n1", "n2", 8 * MB).carry("n1", "eth0", 8 * MB + 28000)
    assert problems(job.judge({"job": {"max_ip_share": 0.1}})) == {("unknown", "transport", "unreadable", None)}


@pytest.mark.parametrize("interface", ["eth0", "partition"])
def test_tcp_over_infiniband_does_not_pass_for_rdma(interface):
    job = Job(link_layer="InfiniBand").send("n1", "n2", 104 * MB)
    for host in (*job.before.values(), *job.after.values()):
        host.network["partition"] = NetworkInterface(3, "eth0", dict(host.network["eth0"].statistics))
    job.carry("n1", interface, 100 * MB, 1600).carry("n2", interface, 100 * MB, 1600, "rx")
    judged = job.judge(min_bytes=MB)
    assert (problems(judged), judged.figures.rdma_bytes, judged.figures.tx_bytes) == ({TOO_LITTLE}, 0, 104 * MB)


def test_a_host_that_was_not_read_leaves_a_shortfall_unknown():
    job = Job(3).send("n1", "n2", 8 * MB)
    job.after["n3"] = failed_host("no answer")
    assert only(job.judge(min_bytes=8 * MB), "transport").verdict == "pass"
    assert only(job.judge(min_bytes=9 * MB), "transport").verdict == "unknown"


def ring(idle):
    job = Job(4, rails=3)
    for number in range(1, 5):
        for rail in range(3):
            size = 4000 if idle(f"n{number}", rail) else 40 * MB
            job.send(f"n{number}", f"n{number}", size, rail)
    return job


@pytest.mark.parametrize(
    ("idle", "name"),
    [
        (lambda host, rail: host == "n3", "n3"),
        (lambda host, rail: rail == 1, "rail 1 (dev1/1)"),
        (lambda host, rail: rail != 0, "rail 1 (dev1/1);rail 2 (dev2/1)"),
        (lambda host, rail: host != "n1", "n2;n3;n4"),
        (lambda host, rail: (host, rail) == ("n2", 2), "n2 dev2/1"),
    ],
)
def test_what_carried_far_less_than_its_peers_is_named_once_and_not_blamed(idle, name):
    judged = ring(idle).judge()
    assert problems(judged) == {("warn", "peers", "uneven-traffic", None)}
    assert list(only(judged, "peers").details["carried"]) == name.split(";")
    assert problems(ring(idle).judge({"job": {"min_peer_share": 0.5}})) == {("fail", "peers", "uneven-traffic", None)}
    assert problems(ring(idle).judge({"job": {"min_peer_share": 0}})) == set()


def test_an_idle_network_of_another_speed_is_no_peer():
    job = ring(lambda host, rail: rail == 2)
    for host in job.after:
        job.port(host, 2).rate = 25.0
    assert problems(job.judge()) == set()


def test_rails_are_joined_across_hosts_that_name_their_devices_differently():
    job = Job(rails=2).send("n1", "n2", 8 * MB).send("n1", "n2", 4 * MB, rail=1)
    for hosts in (job.before, job.after):
        hosts["n2"].devices = dict(zip(("roce9", "roce10"), hosts["n2"].devices.values(), strict=True))
    assert [(rail.tx_bytes, rail.rx_bytes) for rail in job.judge().figures.rails] == [(8 * MB,) * 2, (4 * MB,) * 2]


def test_the_clients_of_one_busy_server_are_no_laggards():
    job = Job(12)
    for number in range(2, 13):
        job.send(f"n{number}", "n1", 8 * MB)
    assert problems(job.judge()) == set()


def test_a_share_of_peers_that_could_not_be_applied_is_not_taken_for_met():
    judged = Job().send("n1", "n2", 4000).judge({"job": {"min_peer_share": 0.5}})
    assert problems(judged) == {("warn", "peers", "unused-limit", None)}


def test_equal_bytes_with_unequal_packets_warn():
    job = Job().move("n1", "tx", 8 * MB, 2000).move("n2", "rx", 8 * MB, 2100)
    assert problems(job.judge()) == {("warn", "balance", "counter-skew", None)}


def test_a_host_with_two_names_is_counted_once():
    job = Job().send("n1", "n2", 8 * MB)
    for hosts in (job.before, job.after):
        hosts["n1"].hostname, hosts["n2"].hostname = "n1", "n2"
        hosts["n1.example"] = hosts["n1"]
    judged = job.judge(min_bytes=9 * MB)
    assert (judged.figures.tx_bytes, list(judged.figures.hosts)) == (8 * MB, ["n1", "n2"])
    assert problems(judged) == {TOO_LITTLE, ("warn", "host", "named-twice", None)}


def test_containers_of_one_name_with_devices_of_their_own_are_both_counted():
    job = Job().send("n1", "n2", 8 * MB)
    for hosts in (job.before, job.after):
        for number, host in enumerate(hosts.values()):
            host.hostname, host.devices["dev0"].ifindex = "localhost", number
    assert (list(job.judge().figures.hosts), problems(job.judge())) == (["n1", "n2"], set())


def test_a_host_whose_ports_were_down_throughout_is_named():
    job = Job(3).send("n1", "n2", 4000)
    job.port("n3", when="before").state = job.port("n3").state = "DOWN"
    assert problems(job.judge()) == {("warn", "host", "link-down", "n3")}


def test_a_port_whose_state_cannot_be_read_is_not_taken_for_idle():
    job = Job(3).send("n1", "n2", 4000)
    for port in (job.port("n3", when="before"), job.port("n3")):
        port.state, port.counters = None, {}
    judged = job.judge()
    assert judged.figures.tx_bytes is None
    assert ("unknown", "errors", "unreadable", "n3") in problems(judged)


def test_a_host_whose_task_failed_is_not_called_down():
    job = Job().send("n1", "n2", 8 * MB)
    job.after["n1"] = failed_host(LEFT_THE_PLAY)
    unread = only(job.judge(), "host")
    assert (unread.verdict, unread.cause, "`always`" in unread.message) == ("unknown", "undetermined", True)
