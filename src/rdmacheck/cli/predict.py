"""`rdmacheck predict`: what a workload puts on the wire."""

import click

from rdmacheck import prediction
from rdmacheck.cli.options import format_option
from rdmacheck.cli.output import print_json
from rdmacheck.cli.workload_options import workload_options
from rdmacheck.plan.workload import Workload

#: What an interface MTU of 1500 allows.
_DEFAULT_MTU = 1024
_ROWS = ("packets", "payload", "headers", "padding", "acknowledgements", "bytes")


@click.command()
@workload_options(default_mtu=str(_DEFAULT_MTU), default_ip="4")
@format_option("table", "json")
def predict(workload: Workload, output_format: str) -> None:
    """Say how many packets and bytes each side of a loss-free workload sends, as rxe counts them."""
    size, mtu, ip = workload.message_bytes, workload.mtu or _DEFAULT_MTU, 6 if workload.ip == 6 else 4
    predicted = prediction.predict(workload.transport, workload.op, size, workload.count, mtu, ip)
    if output_format == "json":
        print_json(predicted.to_json())
        return
    click.echo(f"{workload.transport} {workload.op} {workload.count:,} x {size:,} B over IPv{ip}, path MTU {mtu}\n")
    click.echo(f"{'sent by':<18}{'requester':>20}{'responder':>20}")
    for row in _ROWS:
        label = {"packets": "packets", "bytes": "bytes in all"}.get(row, f"  {row}")
        click.echo(f"{label:<18}{getattr(predicted.requester, row):>20,}{getattr(predicted.responder, row):>20,}")
