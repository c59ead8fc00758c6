"""The manual's examples, run as a reader would run them.

A page's `sh` and `python` blocks run in order, in one folder, beside a lab. `file=NAME` saves a block instead. A
command must succeed unless its comment starts with `# fails`. `console` blocks need more than a namespace lab has: here
only their options are checked, and `tests/kernel` and `tests/container` run their like.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
import yaml

from rdmacheck.cli.main import rdmacheck as root_command
from tests.lab.support import rdmacheck, start_lab

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("roles/*/README.md"))]
BLOCK = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    return BLOCK.findall(page.read_text())


def pages_with(language):
    found = [page for page in PAGES if any(block[0] == language for block in blocks(page))]
    return pytest.mark.parametrize("page", found, ids=lambda page: str(page.relative_to(ROOT)))


def as_script(text):
    def expect_failure(match):
        return f"status=0; {match[1]} || status=$?; [ $status = {2 if match[1].startswith('ansible') else 1} ]"

    return "set -euxo pipefail\n" + re.sub(r"^(.*?) +# fails.*", expect_failure, text, flags=re.MULTILINE)


def run_blocks(page, folder):
    for language, file, text in blocks(page):
        if file:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(text)
        elif language in ("sh", "python"):
            command = ["bash", "-c", as_script(text)] if language == "sh" else [sys.executable, "-c", text]
            options = {"cwd": folder, "stdin": subprocess.DEVNULL, "timeout": 400}
            done = subprocess.run(command, capture_output=True, text=True, **options)
            assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
            assert "Traceback" not in done.stderr


def names_a_third_node(page):
    return any(re.search(r"node(3|\[\d-3)", text) for language, file, text in blocks(page) if file or language == "sh")


def give_a_short_plan(lab):
    """Each check once, for the examples that name no plan. A page that starts its own lab runs the default one."""
    inventory = yaml.safe_load(lab.inventory.read_text())
    plan = {"workloads": [{"size": 64, "count": 128}], "multicast": [{"group": "239.1.1.1"}], "paths": True}
    inventory["all"]["vars"]["rdmacheck_plan"] = plan
    lab.inventory.write_text(yaml.safe_dump(inventory))


@pages_with("sh")
def test_the_examples_of_a_page_work(page, tmp_path):
    folder = tmp_path / ".rdmacheck/lab"
    if any("rdmacheck lab up" in text for language, file, text in blocks(page) if file or language == "sh"):
        try:
            run_blocks(page, tmp_path)
        finally:
            rdmacheck("lab", "down", "--dir", folder)
    else:
        with start_lab(folder, nodes=3 if names_a_third_node(page) else 2) as lab:
            give_a_short_plan(lab)
            (tmp_path / "hosts.yml").symlink_to(lab.inventory)
            run_blocks(page, tmp_path)


@pages_with("console")
def test_the_other_examples_name_commands_options_and_targets_that_exist(page):
    shown = "".join(text for language, _, text in blocks(page) if language == "console")
    for line in re.findall(r"^\$ (.*)", shown, re.MULTILINE):
        program, *words = shlex.split(line.partition(" -- ")[0], comments=True)
        if program == "make":
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
        elif program == "rdmacheck":
            command = root_command
            while isinstance(command, click.Group):
                command = command.get_command(click.Context(command), words.pop(0))
            known = {option for parameter in command.params for option in parameter.opts}
            assert {word for word in words if word.startswith("-")} <= known, line


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_leads_to_every_page():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
