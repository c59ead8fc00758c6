"""What the lab's commands and the demo do with a simulated InfiniBand subnet."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, NoReturn

import click
from click.core import ParameterSource

from rdmacheck.cli.output import Output
from rdmacheck.cli.progress import progress
from rdmacheck.engine import Target
from rdmacheck.lab import api
from rdmacheck.lab.ibsim.faults import SUBNET_FAULTS
from rdmacheck.lab.ibsim.subnet import PlantedFault, SimulatedSubnet
from rdmacheck.lab.spec import IBSIM_BACKEND
from rdmacheck.reports.report import Report
from rdmacheck.support.files import write_json
from rdmacheck.support.text import counted, printable
from rdmacheck.sweep.taking import take_sweep

#: Enough for a cable to stand out from its like on either leaf.
_DEFAULT_HOSTS = 8
FAULTS_HELP = "\b\nWith --backend ibsim:\n" + "\n".join(
    f"{name:<21}{each.effect}" for name, each in SUBNET_FAULTS.items()
)


def spec_of(wishes: dict[str, Any]) -> api.LabSpec:
    """From the lab's options."""
    has_nodes = click.get_current_context().get_parameter_source("nodes") is not ParameterSource.DEFAULT
    if wishes["cabling"] and has_nodes:
        raise click.UsageError("--topology gives the nodes, so it cannot go with --nodes.")
    if wishes["backend"] == IBSIM_BACKEND and not has_nodes:
        wishes = {**wishes, "nodes": max(_DEFAULT_HOSTS, wishes["leaves"])}
    return api.LabSpec(**wishes)


def extent(subnet: SimulatedSubnet) -> dict[str, int]:
    kinds = Counter(node.kind for node in subnet.wiring.nodes.values())
    return {"switches": kinds["switch"], "adapters": kinds["adapter"], "cables": len(subnet.wiring.cables)}


def describe(subnet: SimulatedSubnet) -> str:
    counts = extent(subnet)
    switches = f"{counts['switches']:,} switch{'' if counts['switches'] == 1 else 'es'}"
    adapters, cables = counted(counts["adapters"], "adapter"), counted(counts["cables"], "cable")
    return f"a simulated subnet of {switches}, {adapters} and {cables}"


def describe_fault(fault: PlantedFault) -> str:
    other = f" The other is {fault.partner}." if fault.partner else ""
    return printable(f"{fault.name} on {fault.where}: {fault.kind.effect}.{other}")


def run_demo(wishes: dict[str, Any], output: Output, save: Path | None) -> NoReturn:
    with tempfile.TemporaryDirectory(prefix="rdmacheck-demo-") as folder:
        spec = spec_of({**wishes, "directory": Path(folder, "lab"), "tied": True})
        with api.up(spec, progress) as lab:
            progress("Sweep the subnet")
            sweep = take_sweep(Target(nodes=tuple(lab.nodes), ssh_config=lab.ssh_config), {})
            progress("Take the lab down")
    report = Report.of_sweep(sweep)
    if report.verdict.exit_status:
        # The lab is gone, so the sweep is all that is left to look into.
        save = save or Path(f"{folder}.json")
    if save:
        write_json(save, sweep)
        progress(f"Saved the sweep as {save}")
    output.conclude(report)
