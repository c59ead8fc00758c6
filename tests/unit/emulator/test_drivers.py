"""The one table of profiles, and what must agree with it."""

import base64
import re
from pathlib import Path

import pytest
import yaml

from ansible_collections.rdmacheck.fabric.plugins.module_utils.provision.emulator_install import ARGUMENT_SPEC, converge
from ansible_collections.rdmacheck.fabric.plugins.modules.rdma_emulator import DOCUMENTATION
from rdmacheck.lab.emulator.drivers import DEFAULT_PROFILE, OPTIONS, PROFILES
from rdmacheck.lab.zipapp import build_emulator

ROOT = Path(__file__).parents[3]


def test_ansibles_documentation_lists_the_profiles_of_the_table():
    role = yaml.safe_load((ROOT / "roles/emulator/meta/argument_specs.yml").read_text())["argument_specs"]["main"]
    variable, option = role["options"]["rdmacheck_profile"], yaml.safe_load(DOCUMENTATION)["options"]["profile"]
    assert variable["choices"] == re.findall(r"V\((.+?)\)", option["description"][0]) == list(PROFILES)
    assert variable["default"] == option["default"] == ARGUMENT_SPEC["profile"]["default"] == DEFAULT_PROFILE


@pytest.mark.parametrize("name", OPTIONS)
def test_the_module_takes_each_option_of_a_driver(name):
    spec = ARGUMENT_SPEC[name]
    assert (spec["default"], tuple(spec.get("choices", ()))) == (OPTIONS[name].default, OPTIONS[name].choices)


@pytest.mark.parametrize(
    ("zipapp", "message"),
    [(build_emulator(), f"must be one of: {', '.join(PROFILES)}, got: rxe-7.4"), (b"junk", "not this version's")],
    ids=["profile", "zipapp"],
)
def test_the_installer_refuses_what_it_cannot_run(zipapp, message):
    with pytest.raises(OSError, match=message):
        converge({"state": "present", "profile": "rxe-7.4", "zipapp": base64.b64encode(zipapp)})
