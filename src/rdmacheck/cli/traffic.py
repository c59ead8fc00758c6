"""`rdmacheck traffic`: one workload between two hosts, accounted for."""

from pathlib import Path

import click

from rdmacheck.cli.options import target_options
from rdmacheck.cli.output import Output
from rdmacheck.cli.progress import PlayProgress
from rdmacheck.cli.verdict import conclude, verdict_options
from rdmacheck.cli.workload_options import workload_options
from rdmacheck.engine import Target
from rdmacheck.errors import InputError
from rdmacheck.plan import parse_plan
from rdmacheck.plan.workload import Workload, oversize_datagram
from rdmacheck.validation.narrowing.scope import Scope


@click.command()
@target_options()
@click.option("--from", "source", required=True, metavar="HOST", help="The requester.")
@click.option("--to", "destination", required=True, metavar="HOST", help="The responder. It may be the same host.")
@workload_options(default_mtu="the largest that both ports allow", default_ip="4 where both have it")
@click.option("--nftables", is_flag=True, help="Count bytes with temporary nftables counters where a port has none.")
@verdict_options
def traffic(
    target: Target,
    source: str,
    destination: str,
    workload: Workload,
    nftables: bool,
    output: Output,
    save: Path | None,
) -> None:
    """Send one workload from one host to another, and account for every byte."""
    planned = {**workload.model_dump(exclude_none=True), "from": source, "to": destination}
    plan = parse_plan({"workloads": [planned], "multicast": [], "pma": False, "nftables": nftables})
    # With --limit, the other hosts in it serve as good ports for a retest.
    run = Scope(target, plan, () if target.limit else (source, destination)).gather(on_event=PlayProgress())
    mtus = [port.active_mtu for host in (source, destination) for port in run.hosts[host].ports if not port.error]
    if not run.jobs and mtus and workload.transport == "ud" and workload.message_bytes > min(mtus):
        raise InputError(oversize_datagram(workload.message_bytes, min(mtus)))
    conclude(run, output, save)
