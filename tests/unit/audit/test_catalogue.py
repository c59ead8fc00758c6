import re

import pytest

from rdmacheck.catalogue import Kind, drivers, recognise, standard
from rdmacheck.catalogue.loading import load_drivers
from rdmacheck.catalogue.perfquery_names import NAMES
from rdmacheck.errors import InputError
from tests.unit.audit.support import card, findings, folder, judge, with_cause


def test_every_promised_driver_is_there():
    promised = "mlx4 mlx5 bnxt_re irdma efa hfi1 qib ionic mana cxgb4 erdma rxe"
    assert set(drivers()) >= set(promised.split())


@pytest.mark.parametrize("driver", drivers().values(), ids=list(drivers()))
def test_the_data_is_consistent(driver):
    for name, counter in driver.counters.items():
        assert (counter.per_hour is not None) == (counter.kind is Kind.ERROR), name
        assert counter.overflow in ("wraps", "sticks", "unconfirmed"), name
        assert counter.unit in ("events", "packets", "bytes", "words", "ticks", "flits", "milliseconds"), name
    for figure, sources in driver.traffic.items():
        units = {driver.describe(*part.split("/")).unit for source in sources for part in source.split(" + ")}
        assert units <= ({"bytes", "words"} if figure.endswith("bytes") else {"packets"})
    for name in driver.signatures:
        assert driver.describe("hw_counters", name) or driver.describe("counters_ext", name), name
        assert recognise([name]) is driver


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[counters]\nfoo = "x"', "Expected `object`"),
        ("[counters.traffic]\nfoo = 3", "Expected `str | object`"),
        ('[counters.trafic]\nfoo = "x"', "did you mean 'traffic'"),
        ('[counters.link]\nfoo = { meaning = "x", overflow = "stiks" }', "stiks"),
        ('[counters.link]\nfoo = { meaning = "x", width = 0 }', "width"),
        ("[emulated]\na = 1", "emulated"),
        ("[capabilities]\nrefresh = 1", "unknown field `refresh`"),
        ("[traffic]\ntx_byte = []", "its keys are tx_bytes"),
        ('[traffic]\ntx_bytes = ["hw_counters/out"]', "not among its counters"),
        ('modules = ["taken"]', "the module taken is a's already"),
        ("modules = [", "Invalid value"),
    ],
)
def test_a_mistake_in_a_drivers_file_is_named(tmp_path, text, complaint):
    (tmp_path / "a.toml").write_text('modules = ["taken"]')
    (tmp_path / "b.toml").write_text(text)
    with pytest.raises(InputError, match=rf"b\.toml: .*{re.escape(complaint)}"):
        load_drivers(tmp_path)


def test_every_perfquery_name_is_a_standard_counter():
    assert set(NAMES.values()) <= set(standard().counters)


@pytest.mark.parametrize(
    ("device", "name"),
    [
        ({"module": "ice"}, "irdma"),
        ({"module": "hns3", "counters": ["roce_adp_retrans"]}, None),
        ({"module": "ice", "parent": "eth0"}, "rxe"),
        ({"model": "InfiniPath_QLE7340"}, "qib"),
        ({"counters": ["out_of_buffer", "packet_seq_err"]}, "mlx5"),
        ({"counters": ["out_of_buffer", "packet_seq_err", "max_retry_exceeded"]}, "bnxt_re"),
        ({}, None),
    ],
)
def test_a_driver_is_recognised_by_link_counters_or_model(device, name):
    assert recognise(**device).name == name


@pytest.mark.parametrize(
    ("driver", "name", "category"),
    [
        ("rxe", "ack_deferred", "traffic"),
        ("rxe", "lifespan", "setting"),
        ("bnxt_re", "watermark_qps", "gauge"),
        ("erdma", "verbs_create_qp_failed_cnt", "application"),
        ("erdma", "verbs_create_qp_cnt", "traffic"),
        ("hfi1", "TxWaitVL3", "congestion"),
        ("hfi1", "RxDmaCsrUncErr", "hardware"),
        ("hfi1", "RcvHdrOvr17", "not_ready"),
    ],
)
def test_categories(driver, name, category):
    assert drivers()[driver].describe("hw_counters", name).category == category


def test_an_unknown_counter_is_shown_with_its_growth_until_a_policy_judges_it():
    before, now = (card(folders={"hw_counters": folder(packet_seq_err=0, novel_drops=n)}) for n in (5, 12))
    result = with_cause(judge(now, before), "unknown-counter")
    assert (result.verdict, "novel_drops 12 (+7)" in result.message) == ("warn", True)
    assert findings(judge(now, before, {"limits": {"novel_drops": {"per_hour": 6}}})) == {("fail", "growing")}
    assert findings(judge(now, before, {"limits": {"novel_drops": {"per_hour": 7}}})) == set()


def test_an_unknown_driver_is_never_green_and_its_standard_counters_are_judged():
    assert ("warn", "unknown-driver") in findings(judge(card(driver="hns3")))
    assert ("fail", "saturated") in findings(judge(card(driver="hns3", link_downed=255)))


def test_cxgb4_ports_are_judged_by_their_devices_counters():
    def chelsio(resent):
        return card(
            driver="cxgb4", folders={"netlink": folder()}, counters={"hw_counters": folder(ip4RetransSegs=resent)}
        )

    assert findings(judge(chelsio(0))) == set()
    assert findings(judge(chelsio(5000), chelsio(0))) == {("fail", "growing")}


def test_a_value_that_ionic_cannot_decode_is_unknown():
    device = card(driver="ionic", folders={"hw_counters": folder(req_rx_cqe_err=2**64 - 1, resp_rx_cqe_err=0)})
    assert findings(judge(device)) == {("unknown", "unreadable")}
