"""The checker and the emulator are independent witnesses only while neither imports the other."""

import ast
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def absolute_imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def offenders(folder, is_forbidden):
    paths = [path for path in (ROOT / folder).rglob("*.py") if "lab" not in path.relative_to(ROOT / folder).parts]
    assert paths
    return {(path.name, name) for path in paths for name in absolute_imports(path) if is_forbidden(name)}


@pytest.mark.parametrize("folder", ["plugins/module_utils", "lab/emulator"])
def test_node_code_needs_only_the_standard_library(folder):
    assert offenders(folder, lambda name: name.partition(".")[0] not in sys.stdlib_module_names) == set()


def test_only_the_lab_commands_import_the_lab():
    importers = {name for name, _ in offenders("src/rdmacheck", lambda name: name.startswith("rdmacheck.lab"))}
    assert importers == {"lab.py", "demo.py"}


@pytest.mark.parametrize(
    ("folder", "above"),
    [("evidence", ["checks", "reports", "validation", "cli"]), ("checks", ["reports", "validation", "cli", "engine"])],
)
def test_imports_run_one_way(folder, above):
    layers = tuple(f"rdmacheck.{layer}" for layer in above)
    assert offenders(f"src/rdmacheck/{folder}", lambda name: name.startswith(layers)) == set()
