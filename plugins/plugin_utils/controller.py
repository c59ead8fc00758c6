"""Reach the `rdmacheck` Python package, which a Galaxy tarball does not hold."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType

from ansible.errors import AnsibleActionFail


def import_controller(module: str) -> ModuleType | None:
    """Import at plugin load, so that forked workers inherit the module. None if the package is missing."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in ("rdmacheck", module):
            raise
        return None


def require_controller(module: ModuleType | None) -> ModuleType:
    if module is None:
        raise AnsibleActionFail(
            "This task needs the rdmacheck Python package in Ansible's own environment. "
            f"In a checkout of rdmacheck, run: {sys.executable} -m pip install ."
        )
    return module
