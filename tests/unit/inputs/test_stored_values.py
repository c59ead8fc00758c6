"""Stored files that decode, with values that the checks could not bear."""

import pytest

from tests.unit.inputs.test_no_traceback import changed, refusal

LONG = "FILE: the file is damaged: a number has more than 100 digits"


@pytest.mark.parametrize("name", ["run", "account", "snapshot", "sweep"])
def test_a_number_beyond_any_float_is_refused(name, tmp_path):
    assert refusal(name, changed(name, lambda stored: stored.update(format=1, seconds=10**400)), tmp_path) == LONG


def test_a_job_from_beyond_the_calendar_is_refused(tmp_path):
    data = changed("account", lambda record: record["before"].update(time="0001-01-01T00:00:00+23:00"))
    assert "is beyond the calendar in UTC - at `$.before`" in refusal("account", data, tmp_path)
