"""Sweep from this host, or from the first host of a target."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from ansible_collections.rdmacheck.fabric.plugins.module_utils.sweep.collect import collect, with_defaults
from rdmacheck import engine
from rdmacheck.engine import Event, Target
from rdmacheck.engine.fleet import CALL_SECONDS, Fleet, NodeError, NodeFunction
from rdmacheck.engine.reach import open_fleet
from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.evidence.sweep import Sweep, load_sweep
from rdmacheck.support.files import write_json
from rdmacheck.support.scratch import scratch_folder

SWEEP_SUBNET = NodeFunction("sweep.collect:collect", "rdma_sweep")
#: The key is taken from the environment, where no list of processes shows it and no file keeps it.
M_KEY_VARIABLE = "RDMACHECK_M_KEY"

Options = Mapping[str, Any]
OnEvent = Callable[[Event], None] | None


class _Answer(msgspec.Struct):
    sweep: Sweep


def node_arguments(options: Options, earlier: Sweep | None) -> dict[str, Any]:
    """As the node's code takes them. Refuses bad options before any connection is made."""
    given = {**options, "m_key": options.get("m_key") or os.environ.get(M_KEY_VARIABLE, "").strip() or None}
    if earlier:
        given["earlier"] = msgspec.to_builtins(
            {"nodes": earlier.nodes, "cables": earlier.cables, "blind": earlier.blind}
        )
    try:
        return with_defaults(given)
    except ValueError as error:
        raise InputError(str(error)) from None


def take_sweep(
    target: Target | None, options: Options, earlier: Sweep | None = None, on_event: OnEvent = None
) -> Sweep:
    """`options` are the module's. Those that it lacks come from the inventory, or have their defaults."""
    if target and not target.nodes:
        node_arguments(options, None)
        return _sweep_inventory(target, options, earlier, on_event)
    arguments = node_arguments(options, earlier)
    if target is None:
        return _sweep_here(arguments)
    with open_fleet(target) as fleet:
        return sweep_fleet(fleet, arguments)


def sweep_fleet(fleet: Fleet, arguments: Options) -> Sweep:
    """From its first host alone, since a subnet should have one sweeper."""
    host = fleet.hosts[0]
    (reply,) = fleet.run(SWEEP_SUBNET, {host: arguments}, arguments["deadline"] + CALL_SECONDS)
    try:
        return reply.read(_Answer).sweep
    except NodeError as error:
        raise type(error)(f"{host}: {error}") from None


def _sweep_here(arguments: Options) -> Sweep:
    try:
        return msgspec.convert(collect(arguments), _Answer).sweep
    except OSError as error:
        raise RdmacheckError(str(error)) from None


def _sweep_inventory(target: Target, options: Options, earlier: Sweep | None, on_event: OnEvent) -> Sweep:
    with scratch_folder() as folder:
        path, earlier_path = Path(folder, "sweep.json"), Path(folder, "earlier.json")
        given = {**options, "dest": str(path), "since": str(earlier_path) if earlier else ""}
        if earlier:
            write_json(earlier_path, earlier, durable=False)
        variables = {f"rdmacheck_sweep_{name}": value for name, value in given.items() if value is not None}
        outcome = engine.run_playbook("sweep", target, variables, on_event)
        if not path.exists():
            complaints = [*outcome.failed.values(), *outcome.unreachable.values(), "the playbook saved no sweep"]
            raise RdmacheckError(complaints[0])
        return load_sweep(path)
