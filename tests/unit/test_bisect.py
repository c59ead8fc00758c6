"""The recipe in examples/bisect, under a real `git bisect run`, with recorded runs in place of guests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RECIPE = ROOT / "examples/bisect/bisect-rxe"
#: The tree's file `behaviour` says what its kernel does. All but the booting is the real command.
STAND_IN = f"""#!{sys.executable}
import contextlib, pathlib, sys, types
from rdmacheck.cli import demo, main
from rdmacheck.errors import RdmacheckError
from rdmacheck.evidence.store import load_run
from rdmacheck.results import HostPlace, Result, Verdict

behaviour = pathlib.Path("behaviour").read_text()
runs = {{"good": "runs/three", "bad": "golden/runs/counter-skew", "unknown": "runs/three"}}

def up(spec, progress):
    assert (spec.backend, spec.kernel) == ("vm", ".")
    if behaviour == "no boot":
        raise RdmacheckError("node1 did not come up")
    if behaviour in ("crash", "ctrl-c"):
        raise ZeroDivisionError if behaviour == "crash" else KeyboardInterrupt
    return contextlib.nullcontext(types.SimpleNamespace(inventory="hosts.yml", kernel_complaints=dict))

def gather(*arguments, **options):
    run = load_run(pathlib.Path({str(ROOT / "tests/data")!r}, runs[behaviour] + ".json.gz"))
    run.jobs = [] if behaviour == "unknown" else run.jobs
    return run

no_rxe = [Result("provision", Verdict.FAIL, "node1: this kernel has no rdma_rxe", HostPlace("node1"))]
demo.up, demo.gather, demo.run_provision = up, gather, lambda target: no_rxe if behaviour == "no rxe" else []
main.main()
"""


@pytest.fixture
def in_tree(tmp_path):
    for folder in ("bin", "linux", "tmp"):
        (tmp_path / folder).mkdir()
    (tmp_path / "bin/rdmacheck").write_text(STAND_IN)
    (tmp_path / "bin/rdmacheck").chmod(0o755)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | {
        "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}",
        "BUILD": "! grep -q 'no build' behaviour",
        "KERNEL": "",
        "TMPDIR": str(tmp_path / "tmp"),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "LC_ALL": "C",
    }

    def run(*command, behaviour=None):
        if behaviour:
            (tmp_path / "linux/behaviour").write_text(behaviour)
        return subprocess.run(
            command, cwd=tmp_path / "linux", env=environment, capture_output=True, text=True, timeout=300
        )

    yield run
    assert list((tmp_path / "tmp").glob("tmp.*")) == []


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [
        ("no build", "does not build"),
        ("no boot", "did not come up"),
        ("no rxe", "has no rdma_rxe"),
        ("crash", "ZeroDivisionError"),
        ("unknown", "verdict is unknown"),
    ],
)
def test_a_kernel_that_cannot_be_tested_is_neither_good_nor_bad(in_tree, behaviour, words):
    done = in_tree(RECIPE, behaviour=behaviour)
    assert (done.returncode, words in done.stdout + done.stderr) == (125, True)


def test_bad_usage_blames_no_commit_and_ctrl_c_stops_the_bisection(in_tree):
    assert in_tree(RECIPE, "--no-such-option", behaviour="bad").returncode == 125
    assert in_tree(RECIPE, behaviour="ctrl-c").returncode == 130


def test_git_finds_the_first_bad_commit_among_untestable_ones(in_tree):
    in_tree("git", "init")
    for number, behaviour in enumerate(["good", "good", "no build", "no rxe", "good", "bad", "bad"]):
        in_tree("git", "add", ".", behaviour=behaviour)
        author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
        assert in_tree("git", *author, "commit", "--allow-empty", "-m", f"commit {number}").returncode == 0
    in_tree("git", "bisect", "start", "HEAD", "HEAD~6")
    done = in_tree("git", "bisect", "run", RECIPE)
    assert done.returncode == 0, done.stdout + done.stderr
    assert in_tree("git", "log", "-1", "--format=%s", "refs/bisect/bad").stdout == "commit 5\n"
    assert "# skip: " in in_tree("git", "bisect", "log").stdout
