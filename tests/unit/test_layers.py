"""Rules of the architecture that import-linter cannot see."""

import ast
import re
import sys
from pathlib import Path

import pytest

from rdmacheck.catalogue import drivers
from rdmacheck.lab.spec import EMULATOR_PROFILES

ROOT = Path(__file__).parents[2]


def sources(*folders):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    assert paths
    return {path.relative_to(ROOT).as_posix(): list(ast.walk(ast.parse(path.read_text()))) for path in paths}


def absolute_imports(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module


@pytest.mark.parametrize("folder", ["plugins/module_utils", "lab/emulator"])
def test_node_code_needs_only_the_standard_library(folder):
    imported = {name.partition(".")[0] for nodes in sources(folder).values() for name in absolute_imports(nodes)}
    assert imported <= sys.stdlib_module_names


def comparisons(*folders):
    for path, nodes in sources(*folders).items():
        yield from ((path, node) for node in nodes if isinstance(node, ast.Compare))


def test_no_code_tests_the_name_of_a_driver():
    names = {*drivers(), *EMULATOR_PROFILES}
    found = [
        (path, ast.unparse(comparison))
        for path, comparison in comparisons("src/rdmacheck", "plugins", "lab")
        if any(isinstance(node, ast.Constant) and node.value in names for node in ast.walk(comparison))
    ]
    assert found == []


def test_no_decision_is_read_from_a_message_or_from_details():
    found = [
        (path, ast.unparse(comparison))
        for path, comparison in comparisons("src/rdmacheck")
        if re.search(r"\.(message|details)\b", ast.unparse(comparison))
    ]
    assert found == []


def test_private_names_of_ansible_stay_in_one_file():
    private = {"_task", "_templar", "_connection", "_play_context", "_execute_module", "_low_level_execute_command"}
    users = {
        path
        for path, nodes in sources("src/rdmacheck", "plugins/action", "plugins/plugin_utils").items()
        if any(isinstance(node, ast.Attribute) and node.attr in private for node in nodes)
    }
    assert users == {"plugins/plugin_utils/task.py"}
