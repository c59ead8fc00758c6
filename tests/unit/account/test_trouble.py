"""Resends, drops, errors, pauses and congestion during a job, and readings that cannot be trusted."""

import pytest

from rdmacheck.catalogue import drivers
from rdmacheck.evidence.job import Ending
from rdmacheck.evidence.snapshot import StoredFolder, failed_host
from rdmacheck.results import overall
from tests.unit.account.jobs import MB, Job, only, problems

RESENT = ("fail", "resends", "loss", None)
NO_BALANCE = ("unknown", "balance", "unreadable", None)


def busy(size=8 * MB, **options):
    return Job(**options).send("n1", "n2", size)


def resend_counters():
    for name, driver in drivers().items():
        counters = (counter for counter, known in driver.counters.items() if known.category == "retransmission")
        if (counter := next(counters, None)) and "*" not in counter:
            yield name, counter


@pytest.mark.parametrize(("driver", "counter"), list(resend_counters()))
def test_resends_fail_by_name_on_every_driver_and_blame_nobody(driver, counter):
    judged = busy(driver=driver).count("n1", **{counter: 12}).judge()
    assert (problems(judged), judged.figures.resends, judged.figures.hosts["n2"].resends) == ({RESENT}, 12, 0)
    assert f"n1 dev0/1 ({counter} +12)" in only(judged, "resends").message


def test_errors_from_before_the_job_are_not_its_own():
    job = busy().count("n1", packet_seq_err=500).count("n1", when="before", packet_seq_err=500)
    assert problems(job.judge()) == set()


def test_one_resend_in_a_million_packets_only_warns():
    def judged(resends):
        return busy(4000 * 3 * MB).count("n1", packet_seq_err=resends).judge()

    assert (problems(judged(3)), problems(judged(4))) == ({("warn", "resends", "loss", None)}, {RESENT})


@pytest.mark.parametrize(
    ("rise", "check", "cause", "host"),
    [
        ({"port_xmit_discards": 1}, "drops", "loss", None),
        ({"req_transport_retries_exceeded": 1}, "errors", "loss", None),
        ({"out_of_buffer": 11}, "errors", "growing", None),
        ({"symbol_error": 3}, "errors", "growing", "n1"),
        ({"carrier_down_count": 1, "link_downed": 1}, "errors", "link-flap", "n1"),
    ],
)
def test_only_errors_of_its_own_link_count_against_a_host(rise, check, cause, host):
    assert problems(busy().count("n1", **rise).judge()) == {("fail", check, cause, host)}


def test_pauses_congestion_and_flushes_are_shown_and_fail_only_by_policy():
    job = busy().count("n1", rx_pause=40, rx_pause_duration=9000, np_cnp_sent=7, req_cqe_flush_error=5, req_cqe_error=5)
    judged = job.judge()
    assert (problems(judged), judged.figures.pauses, judged.figures.congestion) == (set(), 40, 7)
    assert problems(job.judge({"job": {"max_pauses": 40, "max_congestion": 7}})) == set()
    over = {("fail", check, "over-limit", None) for check in ("pauses", "congestion")}
    assert problems(job.judge({"job": {"max_pauses": 39, "max_congestion": 6}})) == over


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({"job": {"max_resends": 12}}, set()),
        ({"job": {"max_resends": 11}}, {RESENT}),
        ({"limits": {"packet_seq_err": {"max": 12}}}, set()),
        ({"limits": {"packet_seq_err": {"per_hour": 720}}}, set()),
        ({"limits": {"packet_seq_err": {"per_hour": 700}}, "job": {"max_resends": 99}}, {RESENT}),
        ({"groups": {"gpu": {"job": {"max_resends": 12}}}}, {RESENT}),
        ({"waivers": {"hosts": "n1", "reason": "new cable", "expires": "2030-06-01"}}, {("warn", *RESENT[1:])}),
        ({"waivers": {"hosts": "n1", "reason": "new cable", "expires": "2030-05-31"}}, {RESENT}),
        ({"waivers": {"hosts": "n2", "reason": "new cable", "expires": "2030-06-01"}}, {RESENT}),
    ],
)
def test_a_policy_sets_the_limits(policy, expected):
    assert problems(busy().count("n1", packet_seq_err=12).judge(policy)) == expected


def test_a_limit_that_no_counter_can_be_held_to_is_not_taken_as_met():
    unused = {("warn", "expect", "unused-limit", None)}
    assert problems(busy(driver="erdma").judge({"job": {"max_resends": 0}})) == unused
    job = busy()
    job.port("n1").interfaces["eth0"].failed_sources = {"ethtool": "EPERM"}
    assert (problems(job.judge({"job": {"max_pauses": 0}})), job.judge().figures.pauses) == (unused, None)


def test_a_wrapped_counter_is_counted_across_the_wrap():
    job = busy(driver="mlx4").count("n1", when="before", sq_num_oos=2**32 - 2).count("n1", sq_num_oos=3)
    assert (job.judge().figures.resends, problems(job.judge())) == (5, {RESENT})


def reset(job):
    job.count("n1", when="before", port_xmit_data=10**9)


def reboot(job):
    job.after["n1"].boot_id = "second"
    job.count("n1", carrier_down_count=2)


def reload(job):
    job.after["n1"].devices["dev0"].ifindex = 9


def saturate(job):
    job.port("n1").counters["counters"].values.update(port_xmit_data=2**32 - 1, port_xmit_packets=2**32 - 1)


def vanish(job):
    job.after["n1"].devices = {}


def appear(job):
    job.before["n1"].devices = {}


def die(job):
    job.after["n1"] = failed_host("no answer within 30 s")


def start_late(job):
    job.before["n1"] = failed_host("no answer within 30 s")


@pytest.mark.parametrize(
    ("mishap", "finding"),
    [
        (reset, ("unknown", "host", "reset", "n1")),
        (reboot, ("unknown", "host", "reboot", "n1")),
        (reload, ("unknown", "host", "reset", "n1")),
        (saturate, ("unknown", "traffic", "unreadable", "n1")),
        (vanish, ("fail", "device", "vanished", "n1")),
        (appear, ("unknown", "device", "unreadable", "n1")),
        (die, ("unknown", "host", "host-down", "n1")),
        (start_late, ("unknown", "host", "host-down", "n1")),
    ],
)
def test_spoilt_readings_give_no_figure_and_no_pass(mishap, finding):
    job = busy()
    mishap(job)
    judged = job.judge()
    assert {each for each in problems(judged) if each[0] != "warn"} == {finding, NO_BALANCE}
    assert (judged.figures.tx_bytes, judged.figures.hosts["n2"].rx_bytes) == (None, 8 * MB)


def test_a_reset_that_only_a_sample_saw_is_unknown():
    assert problems(busy().judge(reset_between_samples=["n2"])) == {("unknown", "host", "reset", "n2")}


def test_an_error_counter_that_is_stuck_or_unreadable_hides_loss():
    stuck = busy().count("n1", when="before", port_xmit_discards=65535).count("n1", port_xmit_discards=65535).judge()
    assert (problems(stuck), stuck.figures.drops) == ({("unknown", "errors", "saturated", "n1")}, None)
    job = busy()
    folder = job.port("n1").counters["hw_counters"]
    folder.errors["packet_seq_err"] = "EIO"
    del folder.values["packet_seq_err"]
    assert (problems(job.judge()), job.judge().figures.resends) == ({("unknown", "errors", "unreadable", "n1")}, None)


def test_a_port_that_went_down_fails_and_one_that_was_never_up_is_ignored():
    job = busy(rails=2)
    for host in job.after:
        job.port(host, 1).state = job.port(host, 1, "before").state = "DOWN"
        job.port(host, 1).counters = {}
    assert (problems(job.judge()), len(job.judge().figures.rails)) == (set(), 1)
    job.port("n2").state = "DOWN"
    assert problems(job.judge()) == {("fail", "link", "link-down", "n2")}


def test_a_command_that_succeeds_on_hosts_without_rdma_is_no_pass():
    assert overall(Job(rails=0).judge(ending=Ending(["true"])).results) == "unknown"
    assert overall(Job(rails=0).judge(min_bytes=1).results) == "fail"


@pytest.mark.parametrize(
    ("ending", "verdict", "words"),
    [
        (Ending(["./train", "a b"]), "pass", "`./train 'a b'` ended with status 0."),
        (Ending(["./train"], 3), "fail", "`./train` ended with status 3."),
        (Ending(["./train"], -9), "fail", "`./train` was killed by SIGKILL."),
        (Ending(["./train"], error="Permission denied"), "fail", "`./train` could not be started: Permission denied."),
        (Ending(["./train"], is_interrupted=True), "unknown", "The job was interrupted"),
    ],
)
def test_the_ending_of_the_command_is_a_result(ending, verdict, words):
    assert only(busy().judge(ending=ending), "command", verdict).message.startswith(words)


def refuse(folder):
    return lambda port: port.counters.update({folder: StoredFolder({}, {"*": "EACCES"})})


def stall(port):
    port.failed_sources = {"netlink": "ETIMEDOUT"}


def hide_sysfs(port):
    port.counters = {"netlink": port.counters["hw_counters"]}


@pytest.mark.parametrize("spoil", [refuse("hw_counters"), refuse("counters"), stall, hide_sysfs])
def test_counters_that_neither_reading_could_see_are_not_taken_for_a_driver_without_them(spoil):
    job = busy()
    spoil(job.port("n2", when="before"))
    spoil(job.port("n2"))
    judged = job.judge()
    assert ("unknown", "errors", "unreadable", "n2") in problems(judged)
    assert "unsupported" not in {result.cause for result in judged.results}
    assert (judged.figures.resends, judged.figures.errors) == (None, None)


def test_stale_counters_do_not_show_that_a_job_missed_rdma():
    job = Job(1)
    stall(job.port("n1"))
    assert only(job.judge(min_bytes=MB), "transport").verdict == "unknown"


@pytest.mark.parametrize("state_after", ["DOWN", "ACTIVE"])
def test_errors_of_a_link_that_was_not_yet_up_only_warn(state_after):
    job = Job(rails=2).send("n1", "n2", 4000).count("n2", rail=1, symbol_error=500)
    job.port("n2", 1, "before").state, job.port("n2", 1).state = "DOWN", state_after
    assert problems(job.judge()) == {("warn", "errors", "growing", "n2")}
