"""`--via slurm`, on a real slurmctld and slurmd."""

import contextlib
import json
import os
import signal

import pytest

from rdmacheck.lab.slurm import FOLDER, PROLOG
from tests.fleets.support import ALL, PREFIX, passed_hosts, put_script, results_of, unknown_hosts
from tests.lab.support import wait_until
from tests.lab.validation import ENDLESS, NOTHING, findings, has_agent, packets_sent

PAIR = {"from": "node1", "to": "node2"}
NO_SSH = "table inet no_ssh { chain out { type filter hook output priority 0; tcp dport 22 drop; }; }"
#: What a job's script may have set for its own srun. Any of them would break ours.
FOR_THE_USERS_SRUN = {
    "SLURM_NTASKS": "4",
    "SLURM_NTASKS_PER_NODE": "2",
    "SLURM_LABELIO": "1",
    "SLURM_EXPORT_ENV": "PATH",
    "SLURM_KILL_BAD_EXIT": "1",
    "SINFO_PARTITION": "another",
}


def plan_file(user, **plan):
    (user.home / "plan.json").write_text(json.dumps({**NOTHING, **plan}))
    (user.home / "plan.json").chmod(0o644)
    return "plan.json"


@contextlib.contextmanager
def validating(lab, user, nodes="node[1-2]", **options):
    """Once one workload is done, and node1 is in the middle of one without end."""
    plan, before = plan_file(user, workloads=[PAIR, {**ENDLESS, **PAIR}]), packets_sent(lab, "node1")
    arguments = ("validate", "-w", nodes, "--via", "slurm", "--plan", plan, "--format", "json")
    with user.start("rdmacheck", *arguments, **options) as process:
        wait_until(lambda: packets_sent(lab, "node1") > before + 500, "traffic", 120)
        yield process


@contextlib.contextmanager
def paused(lab, node, pids):
    pids = lab.run(node, pids).stdout.split()
    lab.run(node, ["kill", "-STOP", *pids])
    try:
        yield
    finally:
        lab.run(node, ["kill", "-CONT", *pids], check=False)


def test_an_ordinary_user_validates_eight_nodes_with_no_ssh(lab, user):
    lab.run_in_fabric(["nft", NO_SSH])
    try:
        done = user.rdmacheck("validate", "-w", ALL)
    finally:
        lab.run_in_fabric(["nft", "delete table inet no_ssh"])
    assert (done.returncode, findings(results_of(done)), passed_hosts(done)) == (0, [], lab.nodes), done.stderr
    verdicts = {(row["check"], row["verdict"]) for row in results_of(done)}
    assert verdicts >= {("accounting", "pass"), ("multicast", "pass")}
    if user.user:
        pma = [row for row in results_of(done) if row["check"] == "pma"]
        assert [(row["verdict"], "CAP_NET_RAW" in row["message"]) for row in pma] == [("skip", True)] * 8
    assert set(user.jobs()) <= {"rdmacheck COMPLETING"}


def test_a_plan_that_asks_for_pma_by_name_is_unknown_without_root(user):
    if not user.user:
        pytest.skip("the lab's own user has CAP_NET_RAW on its nodes")
    done = user.rdmacheck("validate", "-w", "node[1-2]", "--plan", plan_file(user, pma=True))
    assert (done.returncode, {row["verdict"] for row in results_of(done) if row["check"] == "pma"}) == (3, {"unknown"})


def test_nodes_that_slurm_withholds_are_unknown_with_its_reason_and_never_blamed(user, admin):
    admin.ask("scontrol", "update", "nodename=node3", "state=drain", "reason=bad | fan")
    admin.ask("scontrol", "update", "nodename=node4", "state=down", "reason=no power")
    with admin.job("-w", "node5", "--exclusive"), admin.job("-w", "node6", "--mem=2048"), admin.job("-w", "node2"):
        nodes = ("-w", "node[1-6,9]")
        audit = user.rdmacheck("audit", *nodes)
        validation = user.rdmacheck("validate", *nodes, "--plan", plan_file(user, workloads=[PAIR]))
    reasons = {
        "node3": "drained (bad | fan)",
        "node4": "down (no power)",
        "node5": "allocated",
        "node6": "mixed, and left it out",
        "node9": "no node of this name",
    }
    for done in audit, validation:
        assert (done.returncode, unknown_hosts(done).keys()) == (3, reasons.keys()), done.stdout
        assert [node for node, reason in reasons.items() if reason not in unknown_hosts(done)[node]] == []
        assert {cause for _, cause, _ in findings(results_of(done))} == {"undetermined"}
        assert "node1" in passed_hosts(done)


def test_a_job_is_handed_back_and_not_cancelled(user):
    assert passed_hosts(user.rdmacheck("audit", "-w", "node1")) == ["node1"]
    ended = user.ask("squeue", "--noheader", "--states=all", "--name=rdmacheck", "--sort=-i", "--format=%T")
    assert ended.splitlines()[0] in ("COMPLETING", "COMPLETED")


def test_each_partition_gets_a_job_and_the_environment_can_choose_one(user, admin):
    admin.ask("scontrol", "update", "partitionname=lab", "nodes=node[1-6]")
    admin.ask("scontrol", "create", "partitionname=closed", "nodes=node[7-8]", "rootonly=yes")
    admin.ask("scontrol", "create", "partitionname=gpu", "nodes=node8")
    try:
        anywhere = user.rdmacheck("audit", "-w", "node[8,6,7]")
        chosen = user.rdmacheck("audit", "-w", "node[6,8]", env={"SLURM_PARTITION": "gpu"})
    finally:
        admin.wait_until_idle()
        admin.ask("scontrol", "update", "partitionname=lab", "nodes=ALL")
        for name in "closed", "gpu":
            admin.ask("scontrol", "delete", f"partitionname={name}")
    assert {"node6", "node8"} <= set(passed_hosts(anywhere))
    if user.user:
        assert "Slurm refused a job" in unknown_hosts(anywhere)["node7"]
    assert passed_hosts(chosen) == ["node8"]
    assert "only in the partition lab" in unknown_hosts(chosen)["node6"]


@contextlib.contextmanager
def memory_taken(admin):
    """node1 has a free CPU, and yet a job must wait for it."""
    with admin.job("-w", "node1", "--mem=2048", "--job-name=other"):
        yield


def test_a_wait_in_the_queue_says_what_for_and_has_a_deadline(user, admin):
    with memory_taken(admin):
        done = user.rdmacheck("audit", "-w", "node1", env={"SLURM_IMMEDIATE": 8})
        assert user.jobs() == ["other RUNNING"]
    assert done.returncode == 3
    assert "Slurm did not grant it within 8 s" in unknown_hosts(done)["node1"]
    assert "is pending: " in unknown_hosts(done)["node1"]
    assert "for Slurm to grant node1" in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_job_leaves_the_queue_with_its_controller(user, admin, stop):
    command = ("rdmacheck", "audit", "-w", "node1", "--via", "slurm")
    with memory_taken(admin), user.start(*command, env={"SLURM_IMMEDIATE": 600}) as process:
        wait_until(lambda: "rdmacheck PENDING" in user.jobs(), "the job to be queued")
        os.killpg(process.pid, stop)
        wait_until(lambda: user.jobs() == ["other RUNNING"], "the job to leave the queue")


def test_ctrl_c_stops_the_agents_and_keeps_the_evidence_so_far(lab, user):
    with validating(lab, user) as process:
        os.killpg(process.pid, signal.SIGINT)
        document = json.loads(process.communicate(timeout=120)[0])
    assert (process.returncode, document["verdict"]) == (130, "unknown")
    assert document["results"][-1]["details"]["verified_messages"] == 10
    assert not any(has_agent(lab, node) for node in ("node1", "node2"))
    assert set(user.jobs()) <= {"rdmacheck COMPLETING"}


def test_a_killed_controller_leaves_no_job_and_no_agent(lab, user):
    with validating(lab, user) as process:
        process.kill()
        wait_until(lambda: not user.jobs(), "the job to end")
    wait_until(lambda: not any(has_agent(lab, node) for node in ("node1", "node2")), "the agents to end")


def test_a_killed_controller_leaves_no_step_in_the_users_job(lab, user):
    with user.job("-w", "node[1-2]", "--job-name=mine") as job, validating(lab, user, env=job) as process:
        process.kill()
        wait_until(lambda: not user.steps(), "the step to end")
        assert not any(has_agent(lab, node) for node in ("node1", "node2"))
        assert user.jobs() == ["mine RUNNING"]


def test_a_cancelled_job_blames_no_host(lab, user):
    with validating(lab, user) as process:
        user.ask("scancel", "--name=rdmacheck")
        results = json.loads(process.communicate(timeout=120)[0])["results"]
    assert process.returncode == 3, results
    assert any("Slurm ended the job" in row["message"] for row in results)


def test_a_node_that_slurm_sets_down_mid_run_costs_only_itself(lab, user, admin):
    with validating(lab, user, "node[1-3]") as process:
        admin.ask("scontrol", "update", "nodename=node3", "state=down", "reason=gone")
        wait_until(lambda: user.ask("squeue", "--noheader", "--format=%N") == "node[1-2]", "the job to shrink")
        before = packets_sent(lab, "node1")
        wait_until(lambda: packets_sent(lab, "node1") > before + 500, "more traffic")
        os.killpg(process.pid, signal.SIGINT)
        results = json.loads(process.communicate(timeout=120)[0])["results"]
    assert results[-1]["details"]["verified_messages"] == 10
    assert [row for row in results if row["verdict"] == "fail"] == []


def test_a_hung_slurmd_costs_only_its_own_node(lab, user):
    with user.job("-w", "node[1-3]") as job, paused(lab, "node2", f"cat {FOLDER}/slurmd.pid"):
        done = user.rdmacheck("audit", env=job)
    assert (done.returncode, passed_hosts(done)) == (3, ["node1", "node3"])
    assert "Slurm could not start a task on it" in unknown_hosts(done)["node2"]
    assert "Waiting for Slurm to start a task on node2" in done.stderr


def test_a_prolog_that_fails_on_one_node_costs_only_that_node(lab, user):
    put_script(lab, "node2", PROLOG, "#!/bin/sh\nexit 1\n")
    try:
        done = user.rdmacheck("audit", "-w", "node[1-3]")
    finally:
        put_script(lab, "node2", PROLOG, "#!/bin/sh\n")
    assert passed_hosts(done) == ["node1", "node3"]
    assert "prolog" in unknown_hosts(done)["node2"].lower()


def test_a_watch_goes_on_past_a_node_that_freezes_or_dies_and_takes_back_one_that_wakes(lab, user):
    def wait_for_round_of(*hosts):
        def has_come():
            return sorted(row["host"] for row in json.loads(watch.stdout.readline())["counters"]) == [*hosts]

        wait_until(has_come, f"a round of {hosts}", 120)

    task = "pgrep -f '^[^ ]*python3 .*RDMACHECK_[T]ASK'"
    options = ("--watch", "--interval", 0.5, "--timeout", 5, "-n", "tx_bytes", "--format", "json")
    with user.start("rdmacheck", "counters", "-w", "node[1-3]", "--via", "slurm", *options) as watch:
        wait_for_round_of("node1", "node2", "node3")
        with paused(lab, "node2", f"{task}; pgrep slurm"):
            wait_for_round_of("node1", "node3")
        wait_for_round_of("node1", "node2", "node3")
        lab.run("node3", f"kill -KILL $({task})")
        wait_for_round_of("node1", "node2")
        assert user.steps() == ["rdmacheck"]


def test_a_node_with_no_python_says_so(user):
    done = user.rdmacheck("audit", "-w", "node1", "-e", "ansible_python_interpreter='/no such/python$(id)'")
    assert "/no such/python$(id): not found; name its Python with -e" in unknown_hosts(done)["node1"]


def test_in_a_job_account_needs_no_more_words_and_leaves_srun_alone(lab, user):
    pingpong = "/run/stock/ibv_rc_pingpong -g 1 -n 5"
    client = f"until {pingpong} node1; do sleep 0.2; done"
    # Four tasks take every CPU and all memory. One has the input, and one on each node sends.
    train = f"case $SLURM_PROCID in 0) {pingpong} >&2;; 1) cat;; 2) {client} >&2;; esac"
    srun = ("srun", "--chdir=/", "--input=1", "--immediate=60", "/bin/sh", "-c", train)
    with user.job("-w", "node[1-2]", "--exclusive", "--mem=2048") as job:
        options = ("--sample", 0.5, "--min-bytes", 40_000, "-o", "job.json")
        done = user.run("rdmacheck", "account", *options, "--", *srun, env=job | FOR_THE_USERS_SRUN, input="hello\n")
        assert user.steps() == []
    assert (done.returncode, done.stdout) == (0, "1: hello\n"), done.stderr
    results = json.loads((user.home / "job.json").read_text())["results"]
    (transport,) = (row for row in results if row["check"] == "transport")
    assert "Read 2 hosts" in done.stderr
    assert 2 * 5 * 4096 < transport["details"]["rdma_bytes"] < 2 * 5 * 4096 * 1.2


def test_in_a_job_only_via_slurm_means_its_nodes(user):
    with user.job("-w", "node[7-8]") as job:
        assert passed_hosts(user.rdmacheck("audit", "-x", "node7", env=job)) == ["node8"]
        beyond = user.rdmacheck("audit", "-w", "node[6-7]", env=job)
        here = user.run("rdmacheck", "snapshot", "-o", "here.json", env=job)
    assert passed_hosts(beyond) == ["node7"]
    assert f"it is not in job {job['SLURM_JOB_ID']}" in unknown_hosts(beyond)["node6"]
    assert list(json.loads((user.home / "here.json").read_text())["hosts"]) == ["head"], here.stderr
    assert "is not running" in unknown_hosts(user.rdmacheck("audit", env=job))["node7"]


def test_a_heterogeneous_job_is_read_whole(user):
    with user.job("-w", "node1", ":", "-w", "node[7-8]") as job:
        assert passed_hosts(user.rdmacheck("audit", env=job)) == ["node1", "node7", "node8"]


@pytest.mark.usefixtures("node1_has_rdmacheck")
def test_a_batch_script_sends_traffic_from_its_own_node(lab, user):
    script = f"#!/bin/sh\n{PREFIX}/bin/rdmacheck traffic --via slurm --from node1 --to node2 --size 4096 --mtu 4096\n"
    options = ("-w", "node[1-2]", "--chdir=/tmp", "--output=/tmp/batch.log", "--export=PATH", "--wait")
    done = user.run("sbatch", *options, input=script)
    log = lab.run("node1", "cat /tmp/batch.log").stdout
    assert (done.returncode, "4,140 bytes in 1 packet" in log) == (0, True), log
