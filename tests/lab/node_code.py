"""Run a snippet against `module_utils`, or tasks of our modules, on a lab node."""

import base64
import functools
import io
import json
import textwrap
import zipfile
from pathlib import Path

from tests.lab.support import ansible_playbook

_PRELUDE = """\
import base64, json, os, subprocess, sys, tempfile, time
_archive = tempfile.TemporaryFile()
_archive.write(base64.b64decode({archive!r}))
_archive.flush()
sys.path.insert(0, "/proc/self/fd/%d" % _archive.fileno())
def give(value):
    print(json.dumps(value), flush=True)
"""


@functools.cache
def _archive():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("node/__init__.py", "")
        root = Path(__file__).parents[2] / "plugins/module_utils"
        for source in root.rglob("*.py"):
            archive.write(source, f"node/{source.relative_to(root)}")
    return base64.b64encode(packed.getvalue())


def run_code(lab, node, code, *, without=None, check=True):
    """The values that the code passes to `give`. It imports from `node`, and runs `without` one capability."""
    drop = [f"--{option}=-{without}" for option in ("inh-caps", "ambient-caps", "bounding-set")]
    command = [*(["setpriv", *drop] if without else []), "python3", "-IS", "-"]
    script = _PRELUDE.format(archive=_archive()) + textwrap.dedent(code)
    return [json.loads(line) for line in lab.run(node, command, input=script, check=check).stdout.splitlines()]


def run_tasks(lab, node, module, directory, **tasks):
    """Each task's result by its name, from plain ansible-playbook. `_keywords` holds a task's own keywords."""
    results = directory / "results.json"
    play = []
    for name, arguments in tasks.items():
        arguments = dict(arguments)
        keywords = arguments.pop("_keywords", {})
        play.append({f"rdmacheck.fabric.{module}": arguments, "register": name, "ignore_errors": True, **keywords})
    content = "{{ dict(" + ", ".join(f"{name}={name}" for name in tasks) + ") | to_json }}"
    play.append({"ansible.builtin.copy": {"content": content, "dest": str(results)}, "delegate_to": "localhost"})
    (directory / "play.yml").write_text(json.dumps([{"hosts": node, "gather_facts": False, "tasks": play}]))
    done = ansible_playbook(lab, directory / "play.yml")
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(results.read_text())
