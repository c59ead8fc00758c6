"""What is left when a command ends badly."""

import signal
import sys

import pytest

from rdmacheck.cli import main, predict
from rdmacheck.cli.output import TABLE, Output
from rdmacheck.cli.verdict import conclude
from rdmacheck.evidence.store import load_run
from tests.unit.validation.evidence import add_transfer, port, run_of
from tests.unit.validation.test_accounting import LOST_ONE


def test_a_bug_does_not_say_that_the_cluster_failed(monkeypatch, capsys):
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)
    monkeypatch.setattr(predict.predict, "callback", lambda **options: 1 / 0)
    monkeypatch.setattr(sys, "argv", ["rdmacheck", "predict"])
    with pytest.raises(SystemExit) as ending:
        main.main()
    assert ending.value.code == 3
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize(("growth", "status"), [(None, 0), (LOST_ONE, 1)])
def test_a_run_is_kept_unasked_only_if_it_is_bad(tmp_path, growth, status):
    run = run_of({"a": port(), "b": port()})
    add_transfer(run, "a", "b", growth)
    with pytest.raises(SystemExit) as ending:
        conclude(run, Output(TABLE, None, False), None, save_if_bad=tmp_path / "kept.json")
    assert ending.value.code == status
    assert [load_run(file).id for file in tmp_path.iterdir()] == [run.id] * status
