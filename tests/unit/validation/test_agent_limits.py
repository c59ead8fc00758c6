"""What an agent must bear on a real node: files that vanish, calls that block, and thousands of peers."""

import subprocess
import sys

from ansible_collections.rdmacheck.fabric.plugins.module_utils.agent import process
from rdmacheck.engine import bundle


def test_an_agent_loads_all_its_code_before_ansible_deletes_the_modules_files():
    code = f"import sys, {process.__name__}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    shipped = {name.partition(".")[2] for name in bundle._sources("agent.process")}
    # Only the deleting of a device needs that one.
    assert shipped - {name.partition("module_utils.")[2] for name in loaded} == {"support.detached"}
