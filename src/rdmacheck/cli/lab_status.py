"""`rdmacheck lab status`: what a lab is made of, and what is broken in it."""

import sys
from pathlib import Path
from typing import Any

import click

from rdmacheck.cli import lab_subnet
from rdmacheck.cli.lab_options import directory_option
from rdmacheck.cli.options import format_option
from rdmacheck.cli.output import print_json
from rdmacheck.lab import api
from rdmacheck.lab.topology import Link, Port, Switch, Target
from rdmacheck.support.text import printable

_NOT_RUNNING = 3
_ABSENT: dict[str, Any] = {"format": 1, "state": "absent", "nodes": [], "faults": [], "kernel_complaints": {}}


@click.command()
@directory_option
@format_option("text", "json")
def status(directory: Path, output_format: str) -> None:
    """Show the nodes, switches, links and active faults. Exits with 3 if no lab is running."""
    found = api.Lab.find(directory)
    report = _report(found) if found else _ABSENT
    if output_format == "json":
        print_json(report)
    elif not found:
        click.echo(f"There is no lab in {printable(str(directory))}.")
    elif report["state"] == "running":
        _print_lab(found, report)
    else:
        click.echo("The lab has crashed. `rdmacheck lab down` clears it away; `rdmacheck lab up` starts it again.")
    if output_format == "text":
        print_complaints(report["kernel_complaints"])
    if report["state"] != "running":
        sys.exit(_NOT_RUNNING)


def print_complaints(complaints: dict[str, list[str]]) -> None:
    for node, lines in complaints.items():
        for line in lines:
            click.echo(f"{node}'s kernel: {printable(line)}")


def _report(found: api.Lab) -> dict[str, Any]:
    running = found.running()
    report: dict[str, Any] = {
        "format": 1,
        "state": "running" if running else "crashed",
        "backend": found.spec.backend,
        "mtu": found.spec.mtu,
        "rails": found.spec.rails,
        "inventory": str(found.inventory),
        "ssh_config": str(found.ssh_config),
        "nodes": [_describe_node(found, found.node(name)) for name in found.nodes],
        "switches": [_describe_switch(switch) for switch in found.topology.switches],
        "links": [_describe_link(link) for link in found.topology.links],
        "faults": [_describe_fault(found, fault) for fault in found.active_faults() if running],
        "background_rate": found.background_rate() if running else None,
        "kernel_complaints": found.kernel_complaints(),
    }
    if found.subnet and running:
        report["subnet"] = lab_subnet.extent(found.subnet)
        report["faults"] = [{"name": name, "node": None, "where": where} for name, where in found.faults()]
    return report


def _describe_node(found: api.Lab, node: api.Node) -> dict[str, Any]:
    return {
        "name": node.name,
        "backend": node.backend,
        "profile": node.profile,
        "reachable": found.answers(node.name),
        "management_address": node.management_address,
        "data_addresses": [node.data_address, node.data_address6],
        "ports": [_describe_port(port) for port in node.ports],
    }


def _describe_port(port: Port) -> dict[str, Any]:
    return {
        "rail": port.rail,
        "interface": port.end.interface,
        "addresses": port.end.addresses,
        "leaf": port.subnet.leaf,
    }


def _describe_switch(switch: Switch) -> dict[str, Any]:
    return {
        "name": switch.name,
        "rail": switch.subnet.rail if switch.subnet else None,
        "nodes": [port.node for port in switch.ports],
        "addresses": [address for end, _ in switch.neighbours for address in end.addresses],
    }


def _describe_link(link: Link) -> dict[str, Any]:
    addresses = {link.leaf: link.leaf_end.addresses, link.spine: link.spine_end.addresses}
    return {"link": [link.leaf, link.spine], "addresses": addresses}


def _describe_fault(found: api.Lab, fault: api.ActiveFault) -> dict[str, Any]:
    name, target = fault
    if isinstance(target, Switch):
        return {"name": name, "node": None, "switch": target.name}
    if isinstance(target, Link):
        return {"name": name, "node": None, "link": [target.leaf, target.spine]}
    if found.spec.rails == 1 or name == "host-down":
        return {"name": name, "node": target.node}
    return {"name": name, "node": target.node, "rail": target.rail}


def _print_lab(found: api.Lab, report: dict[str, Any]) -> None:
    if found.subnet:
        origin = printable(found.subnet.cables.origin.near)
        click.echo(f"{found.nodes[0]} is attached at {origin} to {lab_subnet.describe(found.subnet)}.")
        click.echo("\n".join(map(lab_subnet.describe_fault, found.subnet.faults())) or "No fault is active.")
        return
    active = found.active_faults()
    _print_rows(_node_rows(found, report, active))
    if found.topology.switches:
        click.echo()
        _print_rows(_switch_rows(found, active))
        click.echo()
        _print_rows(_link_rows(found, active))
    if rate := report["background_rate"]:
        click.echo(f"\nBackground traffic: each port writes up to {rate:,} bytes a second.")


def _node_rows(found: api.Lab, report: dict[str, Any], active: list[api.ActiveFault]) -> list[list[str]]:
    """A row for each port. The node itself is described in its first."""
    rows = [["NODE", "STATE", "BACKEND", "PROFILE", "MANAGEMENT", "DATA", "FAULTS"]]
    for node in report["nodes"]:
        state = "up" if node["reachable"] else "unreachable"
        about_node = [node["name"], state, node["backend"], node["profile"], node["management_address"]]
        for port in found.node(node["name"]).ports:
            data = list(port.end.addresses)
            if found.spec.rails > 1:
                data.insert(0, port.end.interface)
            rows.append([*about_node, " ".join(data), _faults_at(port, active)])
            about_node = [""] * len(about_node)
    return rows


def _switch_rows(found: api.Lab, active: list[api.ActiveFault]) -> list[list[str]]:
    rows = [["SWITCH", "RAIL", "GATEWAY", "NODES", "FAULTS"]]
    for switch in found.topology.switches:
        about_subnet = ["-", "-", "-"]
        if switch.subnet:
            first_and_last = dict.fromkeys([switch.ports[0].node, switch.ports[-1].node])
            gateway = " ".join(switch.subnet.gateway.addresses)
            about_subnet = [str(switch.subnet.rail), gateway, " to ".join(first_and_last)]
        rows.append([switch.name, *about_subnet, _faults_at(switch, active)])
    return rows


def _link_rows(found: api.Lab, active: list[api.ActiveFault]) -> list[list[str]]:
    rows = [["LINK", "LEAF'S END", "SPINE'S END", "FAULTS"]]
    for link in found.topology.links:
        ends = " ".join(link.leaf_end.addresses), " ".join(link.spine_end.addresses)
        rows.append([link.name, *ends, _faults_at(link, active)])
    return rows


def _faults_at(target: Target, active: list[api.ActiveFault]) -> str:
    return ", ".join(fault.name for fault in active if fault.target == target) or "-"


def _print_rows(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
