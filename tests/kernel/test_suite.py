"""The shipped testinfra suite, unchanged, on both kernels."""

import subprocess
import sys
from xml.etree import ElementTree

GUESTS = "ansible://node2,ansible://node3"


def outcomes(lab, folder):
    """Each test's name, with the reason if it was skipped."""
    target = [f"--hosts={GUESTS}", f"--ansible-inventory={lab.inventory}"]
    command = [sys.executable, "-m", "pytest", "--pyargs", "rdmacheck.suite", *target, "--junitxml=suite.xml"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=590, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout + done.stderr
    cases = ElementTree.parse(folder / "suite.xml").iter("testcase")
    return {case.get("name"): "".join(skip.get("message") for skip in case.iter("skipped")) for case in cases}


def test_the_suite_passes_with_nothing_skipped(new_lab, tmp_path):
    tests = outcomes(new_lab, tmp_path)
    assert len(tests) >= 7
    assert not any(tests.values()), tests


def test_on_6_12_the_suite_skips_only_pma(old_lab, tmp_path):
    tests = outcomes(old_lab, tmp_path)
    assert len(tests) >= 7
    (reason,) = filter(None, tests.values())
    assert "has no PMA" in reason
