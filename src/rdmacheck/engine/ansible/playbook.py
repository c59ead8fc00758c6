"""Run one of the collection's playbooks and follow its progress.

This starts `ansible-playbook` itself. ansible-runner would turn host key checking off, replace the user's fact
cache, and leave the playbook running when the command is killed.
"""

import contextlib
import ctypes
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import yaml

from rdmacheck.engine.ansible.inventory import names_in
from rdmacheck.engine.ansible.ranges import has_ranges, spell_out
from rdmacheck.engine.target import DEFAULT_FORKS, NOTICE, Event, Target, ending
from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.support.scratch import lifelines, scratch_folder

_PR_SET_PDEATHSIG = 1
_STOP_SECONDS = 10
# Collecting garbage less often speeds the start and the exit, and spares forked workers copying their parent's memory.
_ANSIBLE_PLAYBOOK = (
    "import atexit, gc; gc.set_threshold(200_000); atexit.register(gc.freeze);"
    " from ansible.cli.playbook import main; main()"
)


@dataclass
class Outcome:
    hosts: set[str] = field(default_factory=set)
    changed: set[str] = field(default_factory=set)
    #: The first complaint of each host.
    failed: dict[str, str] = field(default_factory=dict)
    unreachable: dict[str, str] = field(default_factory=dict)

    def record(self, event: Event) -> None:
        if event.host:
            self.hosts.add(event.host)
        if event.kind == "changed":
            self.changed.add(event.host)
        elif event.kind == "failed":
            self.failed.setdefault(event.host, event.message)
        elif event.kind == "unreachable":
            self.unreachable.setdefault(event.host, event.message)


def run_playbook(
    name: str,
    target: Target,
    variables: Mapping[str, Any] | None = None,
    on_event: Callable[[Event], None] | None = None,
    environment: Mapping[str, str] | None = None,
) -> Outcome:
    """Run `rdmacheck.fabric.NAME`. Strings in `variables` are never templated."""
    command = _command(name, target)
    outcome = Outcome()
    with scratch_folder() as folder, tempfile.TemporaryFile("w+") as stderr:
        variables_file = folder / "variables.yml"
        variables_file.write_text(yaml.dump(dict(variables or {}), Dumper=_UntemplatedDumper), encoding="utf-8")
        command += ["--extra-vars", f"@{variables_file}"]
        with (
            ending(on_event),
            _started(command, {**_environment(folder), **(environment or {})}, stderr) as process,
        ):
            assert process.stdout is not None
            for event in _events(process.stdout):
                outcome.record(event)
                if on_event:
                    on_event(event)
            status = process.wait()
        stderr.seek(0)
        complaint = _complaint(stderr.read())
    if not outcome.hosts and status >= 0:
        raise InputError(complaint or "the inventory holds no host that matches")
    if status != 0 and not (outcome.failed or outcome.unreachable):
        raise RdmacheckError(f"ansible-playbook ended with status {status}: {complaint}")
    return outcome


class _UntemplatedDumper(yaml.SafeDumper):
    def represent_text(self, text: object) -> yaml.Node:
        return self.represent_scalar("!unsafe" if "{" in str(text) else "tag:yaml.org,2002:str", str(text))


_UntemplatedDumper.add_multi_representer(Path, _UntemplatedDumper.represent_text)
_UntemplatedDumper.add_representer(str, _UntemplatedDumper.represent_text)


def _source(inventory: str) -> str:
    """A file or folder as it is, or a list of hosts with its ranges spelt out."""
    if os.path.exists(os.path.expanduser(inventory)):
        return inventory
    if "," in inventory:
        return spell_out(f"{inventory.rstrip(',')},")
    advice = (
        f"for a node set, use -w '{inventory}'" if has_ranges(inventory) else "for a list of hosts, end it with a comma"
    )
    raise InputError(f"{inventory}: no such inventory ({advice})")


def _command(name: str, target: Target) -> list[str]:
    if target.nodes:
        raise InputError(f"{name} needs an inventory (-i), not a node set")
    sources = [f"--inventory={_source(inventory)}" for inventory in target.inventories]
    sources += [f"--extra-vars={variables}" for variables in target.extra_vars]
    command = [sys.executable, "-P", "-c", _ANSIBLE_PLAYBOOK, f"rdmacheck.fabric.{name}", *sources]
    if target.limit is not None:
        inventory = functools.cache(lambda: names_in(sources))
        command.append(f"--limit={spell_out(target.limit, inventory)}")
    if target.forks or "ANSIBLE_FORKS" not in os.environ:
        command.append(f"--forks={target.forks or DEFAULT_FORKS}")
    return command


def _environment(scratch: Path) -> dict[str, str]:
    return {
        "ANSIBLE_LOCAL_TEMP": str(scratch),
        # A misspelt host in --limit would otherwise go unchecked, with a warning that nobody sees.
        "ANSIBLE_HOST_PATTERN_MISMATCH": "error",
        # Ansible's standard error becomes our error message, where its libraries' warnings would mislead.
        "PYTHONWARNINGS": "ignore",
        **os.environ,
        "ANSIBLE_STDOUT_CALLBACK": "rdmacheck.fabric.events",
        "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
        "ANSIBLE_FORCE_COLOR": "false",
        "ANSIBLE_NOCOLOR": "true",
        "PYTHONUNBUFFERED": "1",
    }


@contextlib.contextmanager
def _started(command: list[str], environment: dict[str, str], stderr: IO[str]) -> Iterator[subprocess.Popen[str]]:
    prctl = ctypes.CDLL(None).prctl
    # With no terminal of its own, ssh refuses an unknown host key where it would wait for an answer.
    process = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        errors="replace",
        start_new_session=True,
        pass_fds=lifelines(),
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
    )
    with process:
        try:
            yield process
        finally:
            for stop in (signal.SIGTERM, signal.SIGKILL):
                if process.poll() is None:
                    os.killpg(process.pid, stop)
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(_STOP_SECONDS)


def _events(lines: IO[str]) -> Iterator[Event]:
    for line in lines:
        if line.startswith('{"event"'):
            fields = json.loads(line)
            host, tags, total = fields.get("host", ""), tuple(fields.get("tags", ())), fields.get("total", 0)
            yield Event(fields["event"], fields["message"], host, tags, total)
        elif line.startswith(NOTICE):
            yield Event("notice", line.removeprefix(NOTICE).strip())


def _complaint(stderr: str) -> str:
    lines = [
        line.strip() for line in stderr.splitlines() if line.strip() and "provided hosts list is empty" not in line
    ]
    return "\n".join(lines[:12])
