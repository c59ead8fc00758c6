import pytest

from tests.unit.inputs.test_no_traceback import refusal


def test_a_range_that_trailing_digits_stretch_is_refused(tmp_path):
    assert "is not a node set: range too large" in refusal("node-set", b"n[1-2]9999999999", tmp_path)


PATTERNS = {"count": "n{9999999999}", "digits": "n{" + "9" * 5000 + "}", "depth": "(" * 2000}


@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
def test_a_pattern_beyond_pythons_limits_is_refused(pattern, tmp_path):
    assert "is not a regular expression" in refusal("limit", f"~{pattern}".encode(), tmp_path)


def test_a_host_file_whose_sets_are_all_empty_is_named(tmp_path):
    assert refusal("host-file", b"n1!n1\n", tmp_path) == "FILE: it names no host"


def test_a_stretched_range_of_gateways_is_refused(tmp_path):
    assert "range too large" in refusal("gateways", b"[routes]\nhead: gateway[1-2]4294967296\n", tmp_path)
