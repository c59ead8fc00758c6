"""The base of the collection's action plugins. They use Ansible's private names only through this file."""

from __future__ import annotations

import json
import sys
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from ansible import constants
from ansible.errors import AnsibleActionFail
from ansible.executor.play_iterator import PlayIterator
from ansible.inventory.host import Host
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

_OWN_FOLDERS = [Path(__file__).resolve().parents[2] / name for name in ("roles", "playbooks")]


def notify(line: str) -> None:
    """Print a line while the task is still at work, unless that could break the callback's format."""
    if constants.DEFAULT_STDOUT_CALLBACK in ("default", "ansible.builtin.default", "rdmacheck.fabric.events"):
        Display().display(line)


def show(lines: list[str]) -> dict[str, Any]:
    """Print lines as they are. Returns what to add to the task's result."""
    if constants.DEFAULT_STDOUT_CALLBACK.rpartition(".")[2] != "default":
        # Loose lines could break another callback's format, so it is asked to show the result.
        return {"_ansible_verbose_always": True}
    Display().display("\n".join(lines))
    return {}


def mark_failed(hosts: Iterable[str]) -> bool:
    """Send the hosts the way of a failed one, with nothing counted against them in the recap.

    It works only where Ansible's main process is running a `meta` task, and returns whether it did.
    """
    found = (frame.f_locals.get("iterator") for frame, _line in traceback.walk_stack(None))
    iterator = next((each for each in found if isinstance(each, PlayIterator)), None)
    if iterator is None:
        return False
    for name in map(str, hosts):
        is_rescued = iterator.is_any_block_rescuing(iterator.get_state_for_host(name))
        iterator.mark_host_failed(Host(name))
        if is_rescued:
            iterator._play._removed_hosts.remove(name)
    return True


class Task(ActionBase):  # type: ignore[misc]
    """One task, for one host."""

    variables: dict[str, Any]

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Any:
        super().run(tmp, task_vars)
        self.variables = task_vars or {}
        return self.perform()

    def perform(self) -> Any:
        raise NotImplementedError

    @property
    def given(self) -> dict[str, Any]:
        return dict(self._task.args)

    def options(self, spec: Mapping[str, Any]) -> dict[str, Any]:
        return dict(self.validate_argument_spec(spec)[1])

    def options_or_variables(self, spec: Mapping[str, Any]) -> dict[str, Any]:
        """With `options_from`, an option that is not given comes from the variable of that prefix and its name."""
        given = self.given
        if prefix := given.pop("options_from", None):
            variables = {name: self.variables[prefix + name] for name in spec if prefix + name in self.variables}
            given = {**self.template(variables), **given}
        # As plain values, since the validator copies its input and Ansible's lazy containers are slow to copy.
        result = ArgumentSpecValidator(spec).validate(json.loads(json.dumps(given, default=str)))
        if result.error_messages:
            raise AnsibleActionFail("; ".join(result.error_messages))
        return {name: value for name, value in result.validated_parameters.items() if value is not None}

    def documented_options(self, documentation: str) -> dict[str, Any]:
        """For a module that is only documentation, and so has no argument spec."""
        return self.options(yaml.load(documentation, getattr(yaml, "CSafeLoader", yaml.SafeLoader))["options"])

    @property
    def is_check_mode(self) -> bool:
        return bool(self._task.check_mode)

    @property
    def search_folders(self) -> list[Path]:
        """Where a relative input may be: by the user's role, task file or playbook, or else by the inventory."""
        given = [*self.variables.get("ansible_search_path", ()), self.variables.get("playbook_dir")]
        folders = [Path(str(each)) for each in given if each]
        theirs = [folder for folder in folders if not any(map(folder.resolve().is_relative_to, _OWN_FOLDERS))]
        found = [candidate for folder in theirs for candidate in (folder / "files", folder)]
        if inventory := self.variables.get("inventory_dir"):
            found.append(Path(str(inventory)))
        return [folder for folder in found if folder.is_dir()]

    @property
    def ignores_errors(self) -> bool:
        return bool(self._task.ignore_errors)

    @property
    def has_rescue(self) -> bool:
        """Whether a block around the task has one."""
        parent = self._task._parent
        while parent is not None:
            # A task's copies of its blocks have no tasks, but keep what they were loaded from.
            source = parent.get_ds()
            if isinstance(source, Mapping) and source.get("rescue"):
                return True
            parent = parent._parent
        return False

    def template(self, value: Any) -> Any:
        return value if value is None else self._templar.template(value)

    @property
    def can_pipe(self) -> bool:
        return hasattr(self, "_low_level_execute_command") and bool(self._connection.has_pipelining)

    def pipe(self, text: str, command: str) -> tuple[str, str]:
        """Give the text to a command on the host, and return its standard output and error."""
        command = f"{self._compute_environment_string()} {command}".strip()
        # With the shell named, Ansible leaves out a `sleep 0` that only a session with a terminal needs.
        shell = self._play_context.executable
        outcome = self._low_level_execute_command(command, in_data=text.encode(), executable=shell)
        return outcome["stdout"], outcome["stderr"]

    def run_module(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        try:
            module = f"rdmacheck.fabric.{name}"
            return dict(self._execute_module(module, dict(arguments), task_vars=self.variables))
        finally:
            # After a deadline or an interrupt, another round trip would hang as the first did.
            if isinstance(sys.exc_info()[1] or Exception(), Exception):
                self._remove_tmp_path(self._connection._shell.tmpdir)


class ControllerTask(Task):
    """One that never reaches its host."""

    _requires_connection = False
