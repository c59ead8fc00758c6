"""The examples of docs/extending.md, applied to a copy of the source as a contributor would apply them."""

import json
import os
import shutil

import pytest

from rdmacheck.evidence.store import load_run, save_run
from tests.lab.support import rdmacheck
from tests.lab.test_docs import ROOT, blocks
from tests.lab.validation import NOTHING, findings, node_set, plan_file
from tests.unit.audit.support import card_files, write_tree
from tests.unit.reports.runs import THREE

EXAMPLES = {file: (language, text) for language, file, text in blocks(ROOT / "docs/extending.md")}


def patched(source, diff):
    before = "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != "+")
    after = "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != "-")
    assert source.count(before) == 1
    return source.replace(before, after)


@pytest.fixture
def extended(tmp_path):
    """Takes the files to change, and gives the command as it then is."""

    def extend(*files):
        copy = tmp_path / "source"
        for folder in ("src", "lab", "meta", "playbooks", "plugins", "roles"):
            shutil.copytree(ROOT / folder, copy / folder, symlinks=True)
        for file in files:
            language, text = EXAMPLES[file]
            (copy / file).write_text(patched((copy / file).read_text(), text) if language == "diff" else text)

        def command(*arguments):
            done = rdmacheck(*arguments, "--format", "json", env=os.environ | {"PYTHONPATH": str(copy / "src")})
            assert done.stdout, done.stderr
            return json.loads(done.stdout)

        return command

    return extend


def test_a_driver_is_one_data_file(extended, tmp_path):
    command = extended("src/rdmacheck/catalogue/data/drivers/acme.toml")
    for name, resends in (("before", 0), ("now", 5000)):
        own = {"out_octets": 70, "in_octets": 90, "out_frames": 1, "in_frames": 1, "acme_resends": resends}
        tree = write_tree(tmp_path / name, card_files("rdma0", standard={}, own=own))
        rdmacheck("snapshot", "--sysfs-root", tree, "-o", f"{tree}.json")
    audit = ("audit", tmp_path / "now.json", "--baseline", tmp_path / "before.json")
    assert "does not know this device's driver" in rdmacheck(*audit, "--format", "json").stdout
    growing, traffic = command(*audit)["results"]
    assert (growing["verdict"], growing["details"]["counter"]) == ("fail", "acme_resends")
    assert (traffic["verdict"], traffic["details"]["rx_bytes"]) == ("pass", 90)


def test_a_check_is_one_function_and_a_row(extended, tmp_path):
    run = load_run(THREE)
    run.hosts["node2"].ports[0].lifespan = 5000
    save_run(run, tmp_path / "run.json")
    first, second, *_ = extended("src/rdmacheck/checks/health.py")("report", tmp_path / "run.json")["results"]
    assert (first["check"], first["verdict"], first["host"], second["verdict"]) == ("lifespan", "warn", "node2", "pass")


def test_a_scenario_is_one_module_on_each_side_and_one_line(extended, lab, tmp_path):
    on_nodes = "plugins/module_utils/scenarios"
    command = extended(f"{on_nodes}/hello.py", "src/rdmacheck/scenarios/hello.py", f"{on_nodes}/table.py")
    validate = ("validate", *node_set(lab), "--plan", plan_file(tmp_path, **NOTHING, retry_count=1))
    assert [(job["kind"], job["bytes"]) for job in command(*validate, "--dry-run")["jobs"]] == [("hello", 60)] * 4
    passed = command(*validate, "--save", tmp_path / "run.json")["results"]
    assert [(result["check"], result["verdict"]) for result in passed] == [("hello", "pass")] * 4
    assert command("report", tmp_path / "run.json")["results"] == passed
    lab.fault("blocked-port", "node2")
    assert findings(command(*validate)["results"]) == [("fail", "blocked-port", "node2")]
