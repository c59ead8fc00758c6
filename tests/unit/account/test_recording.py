"""Running the command, waiting for slow counters, sampling, and the reports of a saved job."""

import fcntl
import itertools
import json
import os
import signal
import subprocess
import sys
import termios
import threading
from xml.etree import ElementTree

import pytest

from rdmacheck.account import recording
from rdmacheck.account.recording import Recording, least_bytes
from rdmacheck.audit import Policy, parse_policy
from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.evidence.job import MOST_SPANS, Ending, Span
from rdmacheck.evidence.store import load_run, save_run
from rdmacheck.nightly.saved import open_report
from rdmacheck.reports.formats import FORMATS
from rdmacheck.reports.page.rates import chart_of
from rdmacheck.reports.report import Report
from tests.unit.account.jobs import MB, Job

RUN = "import sys; from rdmacheck.account.command import run_command as run; print(run(sys.argv[1:]), file=sys.stderr)"


def started(*command, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", RUN, *command], start_new_session=True, **pipes, **options)


def test_the_command_keeps_its_input_output_and_other_open_files():
    reader, writer = os.pipe()
    process = started("bash", "-c", f"cat; echo third >&{writer}; exit 7", pass_fds=[writer])
    os.close(writer)
    output, ending = process.communicate(b"\xff\x00\r\n", timeout=60)
    with open(reader, "rb") as third:
        assert (output, third.read(), b"status=7" in ending) == (b"\xff\x00\r\n", b"third\n", True)


@pytest.mark.parametrize(("name", "is_interrupted"), [("INT", True), ("TERM", True), ("USR1", False)])
def test_a_signal_reaches_the_command_which_may_finish_its_work(name, is_interrupted):
    script = (
        f"import signal as s; s.pthread_sigmask(s.SIG_BLOCK, [s.SIG{name}]); print(flush=True);"
        f"print('saved' if s.sigtimedwait([s.SIG{name}], 50) else 'never told')"
    )
    number = signal.Signals[f"SIG{name}"]
    process = started(sys.executable, "-c", script, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    process.stdout.readline()
    process.send_signal(number)
    output, ending = process.communicate(timeout=60)
    assert (output, f"status=0, error=None, is_interrupted={is_interrupted}" in ending.decode()) == (b"saved\n", True)


def test_ctrl_c_at_a_terminal_reaches_the_command_only_once():
    """SIGUSR1, which is passed on after any copy of the SIGINT, tells the command when to look for one."""
    script = (
        "import os, signal as s; s.pthread_sigmask(s.SIG_BLOCK, [s.SIGINT, s.SIGUSR1]); print(flush=True);"
        "first = s.sigtimedwait([s.SIGINT], 50); os.kill(os.getppid(), s.SIGUSR1); s.sigtimedwait([s.SIGUSR1], 50);"
        "print(first.si_pid, s.SIGINT in s.sigpending())"
    )
    keyboard, terminal = os.openpty()

    def attach():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)

    process = started(sys.executable, "-c", script, preexec_fn=attach)
    process.stdout.readline()
    os.write(keyboard, b"\x03")
    output, _ = process.communicate(timeout=60)
    os.close(keyboard)
    os.close(terminal)
    assert output == b"0 False\n"


@pytest.mark.parametrize(("given", "size"), [(None, None), (5, 5), ("0", 0), ("1.5 KiB", 1536), ("2tb", 2 * 10**12)])
def test_min_bytes_is_a_size(given, size):
    assert least_bytes(given) == size


@pytest.mark.parametrize("given", ["lots", "-1", -1, True, 1.5, "999999999999T"])
def test_what_is_no_size_is_refused(given):
    with pytest.raises(InputError, match=r"min-bytes: .* is not a size"):
        least_bytes(given)


@pytest.mark.parametrize(("driver", "steps"), [("bnxt_re", [1.1, "read", 1.1, "read"]), ("mlx5", [0, "read"])])
def test_counters_that_refresh_late_are_waited_for_at_both_ends(monkeypatch, driver, steps):
    taken, (first, _) = [], Job(driver=driver).snapshots()
    monkeypatch.setattr(recording.time, "sleep", taken.append)
    Recording(lambda: taken.append("read") or first, first, Policy(), None).finish(Ending())
    assert taken == steps


def test_a_wrong_policy_is_refused_before_the_job_starts():
    first, _ = Job().snapshots()
    with pytest.raises(InputError, match="did you mean 'symbol_error'"):
        Recording(None, first, parse_policy({"limits": {"symbol_eror": {"max": 1}}}), None)


def test_the_record_survives_a_last_reading_that_fails():
    def read():
        raise RdmacheckError("ssh is gone")

    record = Recording(read, Job().snapshots()[0], Policy(), None).finish(Ending(["true"]))
    assert Report.of_job(record).causes == {"n1": "host-down", "n2": "host-down"}


def test_any_number_of_samples_make_few_spans_that_lose_no_byte(monkeypatch):
    monkeypatch.setattr(recording, "SHORTEST_INTERVAL", 0)
    monkeypatch.setattr(recording, "MOST_SPANS", 8)
    count, enough = itertools.count(1), threading.Event()

    def read():
        if (number := next(count)) > 30:
            enough.set()
        return Job().send("n1", "n2", number * MB).snapshots()[1]

    taken = Recording(read, Job().snapshots()[0], Policy(), None)
    with taken.sampling(0, read):
        assert enough.wait(60)
    record = taken.finish(Ending())
    assert 4 < len(record.spans) <= 8
    assert sum(span.rdma_bytes for span in record.spans) == Report.of_job(record).job.figures.rdma_bytes > 30 * MB


def test_soft_roce_caught_between_two_counters_is_not_charted_as_ip():
    def sent(on_port):
        return Job(driver="rxe").send("n1", "n2", on_port).carry("n1", "eth0", 8 * MB + 14 * 2000).snapshots()[1]

    sampled = threading.Event()
    taken = Recording(lambda: sent(8 * MB), Job(driver="rxe").snapshots()[0], Policy(), None)
    with taken.sampling(0.1, lambda: sampled.set() or sent(4 * MB)):
        assert sampled.wait(60)
    spans = taken.finish(Ending()).spans
    assert (spans[0].rdma_bytes, {span.ip_bytes for span in spans}) == (4 * MB, {0})


def test_the_chart_is_to_scale():
    chart = chart_of([Span(1, 0, 2 * MB, 0), Span(3, 30 * MB, 0, 5)])
    assert [(step.left, step.right, step.rdma, step.ip) for step in chart.steps] == [
        (0, 25, 100, 80),
        (25, 100, 0, 100),
    ]
    assert (chart.rate_ticks[-1], chart.time_ticks[-1]) == ((0, "10 MB/s"), (100, "4 s"))


@pytest.fixture
def saved(tmp_path):
    job = Job().send("n1", "n2", 8 * MB).count("n1", packet_seq_err=12)
    job.before["<b>n3"], job.after["<b>n3"] = job.before["n2"], job.after["n2"]
    spans = [Span(1, 8 * MB, 0, 12, is_partial=True)] * MOST_SPANS
    record = job.record({"job": {"max_resends": 11}}, ending=Ending(["<script>"]), spans=spans)
    save_run(record, tmp_path / "job.json.gz")
    return tmp_path / "job.json.gz"


def test_a_saved_job_is_judged_again_by_its_own_policy_in_every_format(saved):
    written = {name: each.write(open_report(saved)) for name, each in FORMATS.items()}
    for name in ("json", "csv", "html", "markdown", "junit", "ktap"):
        assert "limit of 11" in written[name], name
    assert json.loads(written["json"])["job"]["hosts"]["n1"]["tx_bytes"] == 8 * MB
    assert 'job_transmit_bytes{host="n1",device="dev0",port="1",source="account"} 8000000' in written["prometheus"]
    assert "| n1 | 8 MB | 2,000 | 0 B | 0 | 0 B | 12 |" in written["markdown"]
    assert ElementTree.fromstring(written["junit"]).find(".//failure") is not None
    assert (written["html"].count("<polyline"), written["drain"]) == (2, "")
    assert "<script>" not in written["html"]
    assert "<b>n3" not in written["html"]


def test_a_saved_job_is_not_taken_for_a_validation(saved):
    with pytest.raises(InputError, match="`rdmacheck account` saved this"):
        load_run(saved)


def test_a_healthy_job_of_many_hosts_fits_one_screen():
    job = Job(40, rails=2)
    for number, host in enumerate(job.after):
        for rail in (0, 1):
            job.count(host, rail, port_xmit_data=(50 + number) * MB, port_rcv_data=(50 + number) * MB)
    lines = FORMATS["table"].write(Report.of_job(job.record(ending=Ending(["true"])))).splitlines()
    assert (len(lines) <= 24, lines[-1].startswith("PASS")) == (True, True)
    assert "Not shown: 34 hosts in between, which --verbose lists." in lines
