"""A saved run of the fabric's probes, with damage that its types do not show."""

import msgspec
import pytest

from tests.unit.inputs.test_no_traceback import refusal
from tests.unit.paths.fabrics import Clos


@pytest.mark.parametrize("settings", [{"unrouted_rails": ""}, {"switches": {"spine1": ["x"]}}])
def test_a_damaged_plan_is_refused(settings, tmp_path):
    run = Clos(4, rails=1).run({})
    run.plan["paths"] |= settings
    assert refusal("run", msgspec.json.encode(run), tmp_path).startswith("FILE: the run is damaged: in its plan's")


def test_a_probe_from_a_port_to_itself_is_refused(tmp_path):
    run = Clos(4, rails=1).run({})
    run.jobs[0].ends[0] = run.jobs[0].ends[1]
    assert refusal("run", msgspec.json.encode(run), tmp_path).endswith("job 0 probes from a port to itself")
