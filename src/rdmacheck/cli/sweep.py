"""`rdmacheck sweep`."""

import gc
import sys
from pathlib import Path
from typing import Any

import click
import msgspec

from ansible_collections.rdmacheck.fabric.plugins.module_utils.sweep.collect import OPTIONS
from rdmacheck.cli.options import Command, refuse_overwriting, target_options
from rdmacheck.cli.progress import PlayProgress, progress
from rdmacheck.engine import Target
from rdmacheck.errors import RdmacheckError
from rdmacheck.evidence.sweep import Sweep, load_sweep
from rdmacheck.support.files import require_writable, write_json
from rdmacheck.support.ibnetdiscover import load_name_map
from rdmacheck.support.text import counted
from rdmacheck.sweep.taking import take_sweep

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def _tuning(name: str, kind: type, metavar: str, text: str) -> Command:
    """Left unset, it comes from the inventory before it takes the module's default."""
    default = OPTIONS[name.replace("-", "_")]["default"]
    return click.option(f"--{name}", type=kind, metavar=metavar, help=f"{text}  [default: {default:g}]")


@click.command()
@target_options(required=False)
@click.option(
    "-o", "--output", type=Path, required=True, metavar="FILE", help="Gzipped if it ends in .gz; - is standard output."
)
@click.option("--since", type=Path, metavar="SWEEP", help="An earlier sweep, to skip discovery where nothing changed.")
@click.option("--node-name-map", type=Path, metavar="FILE", help="Names for GUIDs, to save with the sweep.")
@click.option("--device", metavar="DEVICE", help="The adapter to sweep from.  [default: the first that is active]")
@click.option("--port", type=int, metavar="N", help="Its port.")
@click.option("--counter-device", metavar="DEVICE", help="Where counters are read through another device, as on XDR.")
@_tuning("smp-window", int, "N", "Discovery's Gets in flight.")
@_tuning("pma-window", int, "N", "Gets of counters in flight.")
@_tuning("timeout", float, "SECONDS", "How long to wait for each answer.")
@_tuning("retries", int, "N", "How often to ask again.")
@_tuning("deadline", float, "SECONDS", "When to stop and save what was found.")
@_tuning("service-level", int, "SL", "For the Gets of counters.")
def sweep(target: Target | None, output: Path, since: Path | None, node_name_map: Path | None, **options: Any) -> None:
    """Save every cable of an InfiniBand subnet with its counters, for `rdmacheck audit`.

    It runs on this host or on the target's first, sends only Gets, and as a rule needs root there. An M_Key is taken
    from the environment variable RDMACHECK_M_KEY. If a part of the subnet cannot be read, the status is 3.
    """
    refuse_overwriting(output, target, node_name_map)
    require_writable(output)
    # A large sweep makes many objects and keeps nearly all, so looking for garbage only slows it.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    earlier = load_sweep(since) if since else None
    names = load_name_map(node_name_map) if node_name_map else None
    taken = take_sweep(target, options, earlier, PlayProgress())
    if names is not None:
        taken.names = names
    if output == Path("-"):
        sys.stdout.buffer.write(msgspec.json.encode(taken) + b"\n")
    else:
        write_json(output, taken)
    progress(f"Saved {_extent(taken)} to {output}, after {counted(sum(taken.gets.values()), 'Get')}")
    if not taken.is_whole:
        progress("Could not read all of the subnet; `rdmacheck audit` says why")
        sys.exit(RdmacheckError.exit_status)


def _extent(taken: Sweep) -> str:
    return f"{counted(len(taken.cables), 'cable')} between {counted(len(taken.nodes), 'node')}"
