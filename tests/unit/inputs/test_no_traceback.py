"""Any input is either read, judged and reported, or refused with a message that names its file."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rdmacheck.errors import InputError
from rdmacheck.support.ibnetdiscover import load_wiring
from rdmacheck.support.stored import MOST_DIGITS, refuse_long_numbers
from rdmacheck.support.strict_yaml import parse_yaml
from tests.unit.inputs.parsers import PARSERS
from tests.unit.inputs.samples import WIRING


@pytest.mark.parametrize("name", PARSERS)
def test_a_spoilt_input_is_judged_or_refused(name, tmp_path):
    parser, outcomes = PARSERS[name], []
    samples = parser.samples()
    assert parser.attempt(samples[0], tmp_path)

    # Every seed of the range is tried. A wider choice would depend on the constants in the modules that are loaded.
    @settings(max_examples=parser.tries)
    @given(st.sampled_from(range(parser.tries)))
    def attempt(seed):
        dice = random.Random(seed)
        outcomes.append(parser.attempt(parser.mutate(dice.choice(samples), dice), tmp_path))

    attempt()
    assert any(outcomes), "no spoilt input got past the reader, so nothing beyond it was tried"


def changed(name, change, sample=0):
    document = json.loads(PARSERS[name].samples()[sample])
    change(document)
    return json.dumps(document).encode()


def refusal(name, data, folder):
    parser = PARSERS[name]
    with pytest.raises(InputError) as raised:
        parser.read(parser.deliver(data, folder / "input"))
    return str(raised.value).replace(str(folder / "input"), "FILE")


def in_last_night(files, name):
    return files[max(path for path in files if path.endswith(name))]


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"])
def test_a_night_from_beyond_the_calendar_is_refused(time, tmp_path):
    data = changed("nights", lambda files: in_last_night(files, "night.json").update(started=time))
    assert "night.json: the file is damaged: the time " in refusal("nights", data, tmp_path)


@pytest.mark.parametrize("finding", [{}, {"status": "new", "verdict": 1, "message": "", "cause": None}])
def test_damaged_news_does_not_stop_a_night(finding, tmp_path):
    data = changed("nights", lambda files: files["untold.json"]["nights"][0].update(findings=[finding]), sample=1)
    assert PARSERS["nights"].attempt(data, tmp_path)


def test_a_fault_in_a_records_own_policy_names_the_record(tmp_path):
    data = changed("account", lambda record: record.update(policy=[{"jobs": {}}]))
    assert refusal("account", data, tmp_path).startswith("FILE: the job's policy: jobs: unknown key")


def test_an_argument_that_is_not_utf_8_is_quoted_with_escapes(tmp_path):
    assert refusal("workload", b"size=1\xff", tmp_path).startswith("workload: '1\\udcff' is not a size")


def test_yaml_joins_a_pair_of_surrogates_and_refuses_half_of_one():
    assert parse_yaml(json.dumps({"reason": "\U0001f525"}), "policy") == {"reason": "\U0001f525"}
    with pytest.raises(InputError, match="policy: line 2: an escape is half a character"):
        parse_yaml('hosts: a\nreason: "\\ud800"', "policy")


@pytest.mark.parametrize("place", [*range(6), *range(2**20 - MOST_DIGITS - 5, 2**20 + 5, 11)])
def test_a_long_number_is_found_wherever_it_lies_and_a_text_of_digits_is_not_one(place):
    digits = "7" * (MOST_DIGITS + 1)
    refuse_long_numbers(f'{" " * place}["\\"{digits}", {digits[1:]}]', "file")
    with pytest.raises(InputError, match="file: the file is damaged: a number has more than 100 digits"):
        refuse_long_numbers(f"{' ' * place}[{digits}]".encode(), "file")


def test_a_night_whose_policy_has_an_impossible_name_is_refused(tmp_path):
    data = changed("nights", lambda files: in_last_night(files, "night.json").update(policies=["a\0b"]))
    assert "night.json: the file is damaged: " in refusal("nights", data, tmp_path)


def test_a_loop_of_links_is_no_run(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="loop: cannot read it: Too many levels of symbolic links"):
        PARSERS["run"].read(tmp_path / "loop")


def test_no_break_spaces_are_read_in_cabling_and_named_in_yaml(tmp_path):
    (tmp_path / "plain").write_text(WIRING)
    (tmp_path / "copied").write_text(WIRING.replace(" ", "\xa0"))
    assert load_wiring(tmp_path / "copied") == load_wiring(tmp_path / "plain")
    assert "line 1 has a no-break space" in refusal("plan", "topology:\xa0ring\nseed: 1\n".encode(), tmp_path)
