"""The ranking of the slowest pairs and ports."""

import json

from rdmacheck.counters.port import PortId
from rdmacheck.evidence.run import Record
from rdmacheck.reports.formats import FORMATS
from rdmacheck.reports.report import Report
from rdmacheck.scenarios.perftest import PerftestJob
from tests.unit.validation.evidence import add_transfer, port, run_of, up


def ring(seconds, hosts="abcde"):
    """Each pair takes a tenth of a second over 40,960 bytes, but for those in `seconds`."""
    run = run_of({host: port() for host in hosts})
    for pair in zip(hosts, [*hosts[1:], hosts[0]], strict=True):
        add_transfer(run, *pair, ends=({"seconds": seconds.get(pair, 0.1)}, {}))
    return run


def slowest(run):
    return json.loads(FORMATS["json"].write(Report.of_run(run)))["slowest"]


def pairs(ranking):
    return [row["from"]["host"] + row["to"]["host"] for row in ranking["pairs"]]


def test_the_port_that_both_slow_pairs_share_comes_first():
    ranking = slowest(ring({("b", "c"): 0.4, ("c", "d"): 0.8}))
    assert pairs(ranking)[:2] == ["cd", "bc"]
    assert (ranking["pairs"][0]["bits_per_second"], ranking["pairs"][0]["slowdown"]) == (40_960 * 8 / 0.8, 8)
    assert [(row["host"], row["slowdown"]) for row in ranking["ports"][:3]] == [("c", 6), ("d", 4.5), ("b", 2.5)]


def test_a_pair_is_not_slow_for_having_had_slower_work_or_a_transfer_that_failed():
    run = ring({("d", "e"): 0.2})
    add_transfer(run, "a", "b", ends=({"seconds": 5.0}, {}), size=1)
    add_transfer(run, "b", "c", ends=({"seconds": 60.0}, {"verified": 1}))
    assert pairs(slowest(run))[0] == "de"


def test_perftest_ranks_where_it_ran():
    run = ring({("a", "b"): 9.0})
    for hosts, gigabits in (("ab", 390.0), ("bc", 97.5), ("cd", 390.0)):
        ends = [PortId(host, "rxe0", 1) for host in hosts]
        job = PerftestJob(id=len(run.jobs), ends=ends, ip=4, measure="bandwidth", limit=1, size=1, count=1)
        run.jobs.append(job)
        for end, host in enumerate(hosts):
            run.hosts[host].records.append(Record(job.id, end, up(), measured=gigabits))
    ranking = slowest(run)
    assert (ranking["measure"], pairs(ranking)[0], ranking["pairs"][0]["bits_per_second"]) == ("perftest", "bc", 97.5e9)


def test_one_pair_is_not_ranked_and_many_are_cut_to_ten():
    assert slowest(ring({}, "a")) is None
    assert len(slowest(ring({}, "abcdefghijklmno"))["pairs"]) == 10


def test_the_page_and_the_verbose_table_show_it_with_its_meaning_and_names_stay_text():
    report = Report.of_run(ring({("a", "<b>\x1b"): 0.4}, ["a", "<b>\x1b", "c"]))
    assert "slowest" not in FORMATS["table"].write(report)
    report.verbose = True
    table, page = (" ".join(FORMATS[name].write(report).split()) for name in ("table", "html"))
    assert "a rxe0/1 -> <b>\\x1b rxe0/1 819.2 kb/s 4.00x" in table
    assert "a rxe0/1 -&gt; &lt;b&gt;\\x1b rxe0/1</th><td>819.2 kb/s" in page
    assert all("far below the link" in text for text in (table, page))
