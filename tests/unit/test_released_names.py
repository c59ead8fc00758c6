"""What the first release's manual names keeps its import path."""

import pkgutil

import pytest

RELEASED = """
    plan.load_plan plan.parse_plan plan.Plan validation.play.gather engine.Target prediction.predict
    evidence.store.load_run evidence.store.save_run checks.judge.judge errors.InputError results.Verdict
    testing.node.Node testing.cluster.Pair testing.cluster.Cluster testing.audit.assert_healthy
    lab.api.LabSpec lab.api.up
"""
#: The manual gives evidence/run.py as the definition of the saved run.
STORED = """
    Run HostEvidence HostProblem PortId PortSurvey Folder Link Gid Reading Record Failure Delivery RollCall PmaAnswer
    Omission Job TransferJob MulticastJob Phase PmaJob PerftestJob
"""


@pytest.mark.parametrize("name", [*RELEASED.split(), *(f"evidence.run.{name}" for name in STORED.split())])
def test_a_released_name_can_be_imported(name):
    assert pkgutil.resolve_name(f"rdmacheck.{name}").__name__ == name.rpartition(".")[2]
