"""Keep RoCE traffic running in a lab, as the jobs of a busy cluster do. `inside/background.py` is each node's part."""

from __future__ import annotations

import base64
import io
import json
import shlex
import time
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs import interface
from rdmacheck.errors import InputError
from rdmacheck.support.files import write_atomically

from . import remote
from .injection import nodes_down
from .site import Site
from .spec import Node

# Bytes a second, from each port.
DEFAULT_RATE, MIN_RATE, MAX_RATE = 250_000, 1_000, 20_000_000
DEFAULT_SECONDS, MAX_SECONDS = 3_600, 86_400

_PROGRAM = "/run/background.pyz"
_AT_ONCE = 16


def start(site: Site, rate: int, seconds: int) -> None:
    _check(site, rate, seconds)
    program = base64.b64encode(_build_program()).decode()

    def start_on(node: Node) -> str:
        config = {
            "address": node.management_address,
            "peer": _peer_of(node, site.nodes).management_address,
            "interfaces": [port.end.interface for port in node.ports],
            "rate": rate,
            "seconds": seconds,
        }
        install = f"base64 -d > {_PROGRAM}.new && mv {_PROGRAM}.new {_PROGRAM}"
        command = f"{install} && python3 -IS {_PROGRAM} start {shlex.quote(json.dumps(config))}"
        done = remote.run(site, node.name, command, input=program, check=False)
        return f"{node.name}: {done.stderr.strip()}" if done.returncode else ""

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        failure = next(filter(None, list(pool.map(start_on, site.nodes))), None)
    if failure:
        stop(site)
        raise InputError(f"background traffic needs a provisioned lab; {failure}")
    write_atomically(_record(site), json.dumps({"rate": rate, "until": time.monotonic() + seconds}), durable=False)


def stop(site: Site) -> None:
    """A node that is down is passed over. It sends nothing more, because its peer takes no connection."""
    down = nodes_down(site)
    reachable = [node.name for node in site.nodes if node.name not in down]
    command = f"if [ -e {_PROGRAM} ]; then python3 -IS {_PROGRAM} stop && rm {_PROGRAM}; fi"
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(lambda node: remote.run(site, node, command), reachable))
    _record(site).unlink(missing_ok=True)


def current_rate(site: Site) -> int | None:
    try:
        record = json.loads(_record(site).read_text())
    except FileNotFoundError:
        return None
    return int(record["rate"]) if time.monotonic() < record["until"] else None


def _check(site: Site, rate: int, seconds: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise InputError(f"the rate must be {MIN_RATE:,} to {MAX_RATE:,} bytes a second, not {rate:,}")
    if not 1 <= seconds <= MAX_SECONDS:
        raise InputError(f"background traffic lasts 1 to {MAX_SECONDS:,} seconds, not {seconds:,}")
    if len(site.nodes) < 2:
        raise InputError("background traffic needs a lab of two nodes or more")
    if down := nodes_down(site):
        raise InputError(f"{down[0]} is down; heal it first")


def _peer_of(node: Node, nodes: Sequence[Node]) -> Node:
    """Half-way round, so that the traffic crosses the spines."""
    return nodes[(node.number - 1 + len(nodes) // 2) % len(nodes)]


def _build_program() -> bytes:
    """A zipapp of the node's script and the collection's `module_utils`, under the name that it imports."""
    library = Path(interface.__file__).parents[1]
    library_path = Path(*interface.__name__.split(".")).parents[1]
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.write(Path(__file__).with_name("inside") / "background.py", "__main__.py")
        for package in [library_path, *library_path.parents[:-1]]:
            archive.writestr(f"{package}/__init__.py", "")
        for source in library.glob("*/*.py"):
            archive.write(source, library_path / source.relative_to(library))
    return packed.getvalue()


def _record(site: Site) -> Path:
    return site.runtime / "background.json"
