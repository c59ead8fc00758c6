"""Whole inputs with their right results, as they are and as other programs would have saved them."""

import json
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from rdmacheck.audit import audit, load_snapshot
from rdmacheck.audit.sources.pasted import parse_pasted
from rdmacheck.cli.main import rdmacheck
from rdmacheck.errors import InputError
from rdmacheck.results import overall

CASES = {
    path.stem: json.loads(path.read_text()) for path in sorted(Path(__file__).parents[2].glob("data/pastes/*.json"))
}
PASTES = {name: case["files"][case["input"]] for name, case in CASES.items() if case["input"] in case["files"]}
FAULTY = [name for name in PASTES if "pass" not in CASES[name]["expect"]["verdicts"]]


def run(*arguments):
    return CliRunner().invoke(rdmacheck, list(map(str, arguments)), catch_exceptions=False)


def unpack(case, root):
    for name, text in case["files"].items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for name, target in case.get("links", {}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(target)


def as_file(path, hour):
    if not path.is_dir():
        return path
    run("snapshot", "--sysfs-root", path, "--time", f"2030-01-01T0{hour}:00:00Z", "-o", f"{path}.json")
    return f"{path}.json"


@pytest.mark.parametrize("name", CASES)
def test_a_case_is_judged_rightly(name, tmp_path):
    case, expect = CASES[name], CASES[name]["expect"]
    unpack(case, tmp_path)
    baseline = ["--baseline", as_file(tmp_path / case["baseline"], 1)] if "baseline" in case else []
    output = run("audit", as_file(tmp_path / case["input"], 2), *baseline, "--format", "json").stdout
    report = json.loads(output)
    blamed = {each["host"] for each in report["results"] if each["verdict"] not in ("pass", "skip")}
    assert report["verdict"] in expect["verdicts"]
    assert set(expect["blamed"]) <= blamed
    assert set(expect["clean"]) <= {each["host"] for each in report["results"]} - blamed
    assert [word for word in expect["mentions"] if word not in output.lower().replace(",", "")] == []


def outcome(snapshot):
    return {(result.verdict, result.place, result.cause) for result in audit(snapshot)}


SAVED_AS = {
    "Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "quoted mail": lambda text: textwrap.indent(text, "> > ").encode(),
    "chat": lambda text: f"Any ideas?\n```\n{text.expandtabs()}```\nThanks, Sam\n".encode(),
    "double spaced": lambda text: text.replace("\n", " \n\n").encode(),
    "log": lambda text: textwrap.indent(text, "2030-01-01T02:00:01Z ").encode(),
}


@pytest.mark.parametrize("program", SAVED_AS)
def test_a_paste_gives_the_same_result_however_it_was_saved(program, tmp_path):
    for name, text in PASTES.items():
        (tmp_path / name).write_bytes(SAVED_AS[program](text))
        assert outcome(load_snapshot(tmp_path / name)) == outcome(parse_pasted(text, name)), name


def at_words(line, width):
    return textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)


def anywhere(line, width):
    return [line[start : start + width] for start in range(0, len(line), width)]


@pytest.mark.parametrize("wrap", [at_words, anywhere])
@pytest.mark.parametrize("width", [72, 80])
def test_a_rewrapped_paste_gives_the_same_result(wrap, width):
    for name, text in PASTES.items():
        wrapped = "\n".join(part for line in text.splitlines() for part in wrap(line, width))
        assert outcome(parse_pasted(wrapped, name)) == outcome(parse_pasted(text, name)), name


@pytest.mark.parametrize("name", FAULTY)
@pytest.mark.parametrize("width", [30, 72, 10_000])
def test_a_fault_never_passes_when_the_paste_is_reflowed_as_one_paragraph(name, width):
    try:
        verdict = overall(audit(parse_pasted(textwrap.fill(PASTES[name], width), name)))
    except InputError:
        verdict = "refused"
    assert verdict != "pass"


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data())
def test_a_mangled_paste_is_judged_or_refused(data):
    text = data.draw(st.sampled_from(list(PASTES.values())))
    start = data.draw(st.integers(0, len(text)))
    insertion = data.draw(st.text("\n :.[]{}()\"'=/-$#09x\u0663", max_size=4))
    mangled = text[:start] + insertion + text[start + data.draw(st.integers(0, 60)) :]
    try:
        answer = [result.message for result in audit(parse_pasted(mangled, "paste"))]
    except InputError as error:
        answer = [str(error)]
    assert answer


def test_counters_lists_a_paste_by_host_and_says_what_it_lacks(tmp_path):
    (tmp_path / "paste").write_text(PASTES["prefix"] + "moss04: bash: perfquery: command not found\n")
    done = run("counters", tmp_path / "paste", "--name", "port_xmit_packets", "--format", "json")
    values = {row["host"]: row["value"] for row in json.loads(done.stdout)["counters"]}
    assert (done.exit_code, values) == (3, {"moss01": 133786, "moss02": 135946, "moss03": 133179})
    assert "moss04" in done.output


def test_a_switch_is_never_drained(tmp_path):
    (tmp_path / "paste").write_text(PASTES["ibqueryerrors"].replace("== 612", "== 65535"))
    assert run("audit", tmp_path / "paste", "--format", "drain").stdout == "hazel17\n"
    results = json.loads(run("audit", tmp_path / "paste", "--format", "json").stdout)["results"]
    failures = {(each["host"], each["switch"]) for each in results if each["verdict"] == "fail"}
    assert failures == {("hazel17", None), (None, "leaf-c1")}


def test_a_sosreport_can_be_named_as_the_file(tmp_path):
    unpack(CASES["sosreport"], tmp_path)
    folder = tmp_path / CASES["sosreport"]["input"]
    assert run("audit", folder, "--format", "drain").stdout == "ember07\n"
    assert run("audit", folder, "--exclude", "mlx5_0", "--format", "drain").stdout == ""
