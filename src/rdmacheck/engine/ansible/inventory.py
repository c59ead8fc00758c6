"""The names that an inventory holds."""

import re
import subprocess
import sys
from dataclasses import dataclass

from rdmacheck.engine.local import ask
from rdmacheck.errors import InputError

_LIST_SECONDS = 300
_GROUP = re.compile(r"^(?:[ |]+--)?@(.+):$", re.MULTILINE)
_HOST = re.compile(r"^[ |]+--([^@].*)$", re.MULTILINE)


@dataclass(frozen=True)
class InventoryNames:
    hosts: frozenset[str]
    groups: frozenset[str]


def names_in(options: list[str]) -> InventoryNames | None:
    """`options` choose the inventory. None if it cannot be read, which the playbook will then explain."""
    try:
        done = ask([sys.executable, "-P", "-m", "ansible.cli.inventory", "--graph", *options], _LIST_SECONDS)
    except subprocess.TimeoutExpired:
        raise InputError(f"the inventory did not list its hosts within {_LIST_SECONDS} s") from None
    hosts, groups = frozenset(_HOST.findall(done.stdout)), frozenset(_GROUP.findall(done.stdout))
    return InventoryNames(hosts, groups) if hosts and not done.returncode else None
