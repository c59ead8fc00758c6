"""What an end's standing still excuses, and what it does not."""

import pytest

from rdmacheck.checks.judge import judge
from rdmacheck.plan import Plan
from rdmacheck.validation.retest import schedule_retests
from tests.unit.validation.evidence import add_transfer, port, run_of, worst

LOST_ONE = {"a": {"sent_pkts": 41, "sent_bytes": 43788, "completer_retry_err": 1}}
RXE = {"identity": {"driver": None, "parent": "eth0", "node_type": "CA"}}
STILL = {"stood_still": 4.5}


def soft_run():
    return run_of({"a": port(**RXE), "b": port(**RXE)})


def test_a_loss_while_a_software_device_stood_still_warns_and_is_repeated_without_a_retest():
    run = soft_run()
    add_transfer(run, "a", "b", LOST_ONE, ({}, STILL))
    result = worst(run)
    assert (result.verdict, result.host) == ("warn", None)
    assert result.message.startswith("b rxe0/1 stood still for 4.5 s")
    assert [(job.repeat_of, job.retest_of) for job in schedule_retests(Plan(), run)] == [(0, None)]


@pytest.mark.parametrize(
    ("growth", "responder", "verdict"), [({}, {}, "warn"), (LOST_ONE, {}, "fail"), (LOST_ONE, STILL, "unknown")]
)
def test_the_repeat_decides(growth, responder, verdict):
    run = soft_run()
    add_transfer(run, "a", "b", LOST_ONE, ({}, STILL))
    add_transfer(run, "a", "b", growth, ({}, responder), repeat_of=0)
    assert judge(run).verdict == verdict


@pytest.mark.parametrize(
    ("growth", "responder"),
    [
        ({"b": {"rcvd_bytes": 42721}}, {}),
        ({}, {"verified": 9, "damaged": 1, "damage": "byte 7"}),
        ({}, {"duplicates": 1}),
    ],
    ids=["miscounted", "corrupt", "twice"],
)
def test_it_does_not_excuse_what_is_wrong_and_not_late(growth, responder):
    run = soft_run()
    add_transfer(run, "a", "b", growth, ({}, STILL | responder))
    assert worst(run).verdict == "fail"


def test_hardware_answers_however_busy_its_host_is():
    run = run_of({"a": port("mlx5"), "b": port("mlx5")})
    add_transfer(run, "a", "b", ends=({"completed": 0, "errors": {"retry_exc_err": 1}}, {**STILL, "verified": 0}))
    assert worst(run).verdict == "fail"


@pytest.mark.parametrize(
    ("growth", "requester", "fields"),
    [
        ({"b": {"rcvd_pkts": 41, "rcvd_bytes": 43788}}, {}, {"rule": "exact"}),
        ({}, {"completed": 9, "errors": {"rem_access_err": 1}}, {}),
    ],
    ids=["a surplus", "a refusal"],
)
def test_it_does_not_excuse_a_failure_of_no_known_cause_in_which_all_was_answered(growth, requester, fields):
    run = soft_run()
    add_transfer(run, "a", "b", growth, (requester, STILL), **fields)
    assert (worst(run).verdict, worst(run).cause) == ("fail", "undetermined")


def test_it_excuses_datagrams_that_were_counted_but_came_too_late_to_be_verified():
    run = soft_run()
    add_transfer(run, "a", "b", {}, (STILL, {"completed": 4, "verified": 4}), transport="ud", size=512)
    assert worst(run).message.startswith("a rxe0/1 stood still")
