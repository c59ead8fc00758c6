"""Find the scenarios that the table lists. They plug in from above, so they are imported by name."""

from functools import cache
from importlib import import_module
from typing import Any


@cache
def listed_scenarios() -> tuple[Any, ...]:
    from ansible_collections.rdmacheck.fabric.plugins.module_utils.scenarios.lookup import SCENARIOS

    return tuple(import_module(f"rdmacheck.scenarios.{kind}").SCENARIO for kind in SCENARIOS)


def job_types() -> list[Any]:
    return [scenario.job_type for scenario in listed_scenarios()]
