"""What the commands print for recorded evidence, held to the byte.

After a change that is meant to alter it, run these with RDMACHECK_RECORD_GOLDEN=1. The files are gzipped text, so
`git -c diff.gz.textconv=zcat diff` shows what changed.
"""

import gzip
import os
from importlib.metadata import version
from pathlib import Path

import pytest
from click.testing import CliRunner

from rdmacheck.cli.main import rdmacheck

DATA = Path(__file__).parents[1] / "data"
EXPECTED = DATA / "golden/expected"
RUN_FORMATS = ("table", "json", "ktap", "junit", "markdown", "html")
AUDIT_FORMATS = ("table", "json", "csv", "prometheus", "drain")

RUNS = {
    path.name.removesuffix(".json.gz"): path.relative_to(DATA)
    for path in sorted([*DATA.glob("golden/runs/*"), *DATA.glob("runs/*.gz"), DATA / "nightly-format-1"])
    if path.name != "snapshot.json.gz"
}
FLEET = ["golden/audits/fleet.json.gz", "--baseline", "golden/audits/fleet-before.json.gz"]
AUDITS = {
    "fleet-alone": FLEET[:1],
    "fleet-since-baseline": FLEET,
    "fleet-with-policy": [*FLEET, "--policy", "golden/audits/policy.yml"],
    "lab": ["runs/snapshot.json.gz"],
    "pasted": ["golden/audits/perfquery.txt"],
}


@pytest.fixture(autouse=True)
def _in_the_data_folder(monkeypatch):
    monkeypatch.chdir(DATA)
    monkeypatch.delenv("COLUMNS", raising=False)


def transcript(*commands):
    parts = []
    for command in commands:
        done = CliRunner().invoke(rdmacheck, command, catch_exceptions=False)
        parts.append(f"$ rdmacheck {' '.join(command)}\n{done.stdout}[status {done.exit_code}]\n")
    return "".join(parts).replace(f"rdmacheck {version('rdmacheck')}", "rdmacheck VERSION")


def assert_golden(name, text):
    path = EXPECTED / f"{name}.txt.gz"
    if os.environ.get("RDMACHECK_RECORD_GOLDEN"):
        path.write_bytes(gzip.compress(text.encode(), mtime=0))
    assert text.splitlines() == gzip.decompress(path.read_bytes()).decode().splitlines()


@pytest.mark.parametrize("name", RUNS)
def test_a_saved_run_is_reported_as_recorded(name):
    report = ["report", str(RUNS[name])]
    commands = [[*report, "--format", output_format] for output_format in RUN_FORMATS]
    assert_golden(f"report-{name}", transcript([*report, "--verbose"], *commands))


@pytest.mark.parametrize("name", AUDITS)
def test_a_snapshot_is_audited_as_recorded(name):
    commands = [["audit", *AUDITS[name], "--format", output_format] for output_format in AUDIT_FORMATS]
    assert_golden(f"audit-{name}", transcript(*commands))
