"""One namespace node, on which ibsim runs and every program sees a simulated adapter."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

from rdmacheck.errors import RdmacheckError
from rdmacheck.support.ibnetdiscover import Wiring
from rdmacheck.support.text import counted

from ..backend import Progress
from ..host import find_program
from ..namespace import SSHD_CONFIG_PATH, NamespaceBackend
from ..site import Site
from ..spec import LabSpec
from .simulator import FOLDER, KEEPER, Simulator, net_file_of
from .wiring import console_name, net_file, wiring_for

_PRELOADS = ("lib/*/umad2sim/libumad2sim.so", "lib*/umad2sim/libumad2sim.so")


class IbsimBackend(NamespaceBackend):
    _wiring: Wiring

    def prepare(self, spec: LabSpec, progress: Progress) -> None:
        super().prepare(spec, progress)
        self._wiring = wiring_for(spec)
        for program in "ibsim", "opensm", "ibportstate":
            find_program(program)
        _preload()

    def customise(self, site: Site, config: dict[str, Any]) -> None:
        nodes = list(self._wiring.nodes.values())
        origin = next(node for node in nodes if node.guid == self._wiring.origin)
        text = net_file(self._wiring)
        net_file_of(site).write_text(text, encoding="utf-8")
        files = config["files"]
        files |= {f"{FOLDER}/net": text, KEEPER: site.script("simulator.py").read_text()}
        environment = f"SetEnv LD_PRELOAD={_preload()} SIM_HOST={console_name(origin)} "
        files[SSHD_CONFIG_PATH] = files[SSHD_CONFIG_PATH].replace("SetEnv ", environment)
        # Its tables have fixed sizes, which by default hold 256 switches.
        sizes = {
            "-N": len(nodes),
            "-S": sum(node.kind == "switch" for node in nodes),
            "-P": sum(node.port_count + 1 for node in nodes),
        }
        ibsim = [
            find_program("ibsim"),
            "-s",
            *(f"{option}{size + 1}" for option, size in sizes.items()),
            f"{FOLDER}/net",
        ]
        keeper = shlex.join([self.python(), "-IS", KEEPER, "serve", *ibsim])
        config["command"] = ["/bin/sh", "-c", f"{keeper} 2>{FOLDER}/log & exec {shlex.join(config['command'])}"]

    def inventory_variables(self) -> dict[str, object]:
        # The node has no device that could be audited or validated.
        return {"rdmacheck_nightly_sweep": "only"}

    def finish(self, site: Site, progress: Progress) -> None:
        progress(f"Bring up a subnet of {counted(len(self._wiring.cables), 'cable')} with opensm")
        simulator = Simulator(site)
        simulator.tell()
        simulator.run_manager()


def _preload() -> Path:
    found = [path for pattern in _PRELOADS for path in Path("/usr").glob(pattern)]
    if not found:
        raise RdmacheckError("the lab needs libumad2sim, which is not installed; try: sudo apt-get install ibsim-utils")
    return found[0]
