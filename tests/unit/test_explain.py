"""`rdmacheck explain`."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from rdmacheck.catalogue import drivers
from rdmacheck.catalogue.perfquery_names import NAMES
from rdmacheck.cli.main import rdmacheck as command
from rdmacheck.errors import InputError
from rdmacheck.reports.explain.answers import about
from rdmacheck.results import Cause
from tests.lab.support import rdmacheck
from tests.unit.audit.support import card, findings, judge


def explain(*arguments):
    return CliRunner().invoke(command, ["explain", *arguments], catch_exceptions=False).stdout


def is_sentence(text):
    return len(text.split()) >= 4 and text.endswith(".")


def test_every_cause_has_a_meaning_of_its_own_and_advice():
    answers = [about(cause.upper()).causes[0] for cause in Cause]
    assert [each.name for each in answers if not (is_sentence(each.meaning) and is_sentence(each.advice))] == []
    assert len({each.meaning for each in answers}) == len(Cause)


def test_every_counter_of_every_driver_is_explained_as_an_audit_knows_it():
    for driver in drivers().values():
        for name, counter in driver.counters.items():
            answers = [each for each in about(name.upper()).counters if driver.name in (each.drivers or drivers())]
            assert (counter.meaning, counter.advice) in [(each.meaning, each.advice) for each in answers], name


def test_every_counter_says_more_than_its_name():
    counters = json.loads(explain("--format", "json"))["counters"]
    assert {"symbol_error", "carrier_down_count", "aer_dev_fatal", "RcResend"} <= {each["name"] for each in counters}
    for counter in counters:
        assert len(counter["meaning"].split()) >= 2, counter["name"]
        assert is_sentence(counter["background"]), counter["name"]
        assert is_sentence(counter["advice"]), counter["name"]


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        *NAMES.items(),
        ("vl15_DROPPED", "VL15_dropped"),
        ("ports/1/hw_counters/packet-seq-err", "packet_seq_err"),
        ("TxWords,32", "TxWords"),
        ("rx_prio3_discards", "rx_prio?_discards"),
        ("RX_PRIO3_PAUSE", "*pause*"),
        ("verbs_reg_mr_failed_cnt", "verbs_*_failed_cnt"),
        ("CceCsrParityErr", "*Err"),
    ],
)
def test_a_counter_is_found_however_it_is_spelt(typed, name):
    assert {each.name for each in about(typed).counters} == {name}


def test_a_name_with_spaces_needs_no_quotes():
    assert "irdma" in explain("rnr", "sent")


def test_the_limit_that_is_explained_is_the_one_that_an_audit_applies():
    (answer,) = about("symbol_error").counters
    assert findings(judge(card(symbol_error=answer.per_hour), card())) == {("warn", "growing")}
    assert findings(judge(card(symbol_error=answer.per_hour + 1), card())) == {("fail", "growing")}
    assert "fails if it grows at all" in explain("link_downed")
    assert "None. An audit warns" in explain("rnr_nak_retry_err")
    assert "None. An audit judges it only" in explain("port_xmit_wait")


def test_drivers_that_agree_share_an_answer_and_others_have_their_own():
    assert [each.drivers for each in about("tx_bytes").counters] == [["bnxt_re"], ["efa", "mana"]]
    sources = about("tx_bytes").figures[0].sources
    assert (sources["rxe"], "mlx5" in sources) == ("hw_counters/sent_bytes", False)


@pytest.mark.parametrize(
    ("typed", "near"), [("rx_crc_error", "rx_crc_errors"), ("linkflaps", "link-flap"), ("adp", "roce_adp_retrans")]
)
def test_an_unknown_name_is_refused_with_the_nearest(typed, near):
    with pytest.raises(InputError, match=f"did you mean '{near}'"):
        about(typed)


@pytest.mark.parametrize("typed", ["", "*", "x" * 100_000], ids=["empty", "star", "long"])
def test_nonsense_is_refused(typed):
    with pytest.raises(InputError, match="no counter or cause"):
        about(typed)


def test_the_list_has_every_cause_and_counter():
    shown = " ".join(explain().split())
    names = {*Cause, *(name for driver in drivers().values() for name in driver.counters)}
    assert [name for name in names if name not in shown] == []


def test_the_shell_completes_names():
    typing = {"_RDMACHECK_COMPLETE": "bash_complete", "COMP_WORDS": "rdmacheck explain link", "COMP_CWORD": "2"}
    offered = CliRunner().invoke(command, env=typing, prog_name="rdmacheck").stdout.split()
    assert {"plain,link-flap", "plain,link_downed", "plain,LinkDownedCounter"} <= set(offered)


def test_the_manual_shows_what_is_printed(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    page = (Path(__file__).parents[2] / "docs/explain.md").read_text()
    examples = re.findall(r"^\$ rdmacheck (.*?)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    runs = [rdmacheck(*typed.split()) for typed, _ in examples]
    assert [done.stdout + done.stderr for done in runs] == [shown for _, shown in examples]
    assert [done.returncode for done in runs] == [0, 0, 2]
