"""`rdmacheck provision`: give each host the device that its profile names."""

import sys

import click

from rdmacheck.cli.options import format_option, target_options
from rdmacheck.cli.output import PlayProgress, print_json, print_table, print_verdict
from rdmacheck.engine import Event, Target, run_playbook
from rdmacheck.results import Result, Verdict, overall, results_document

_NO_PROFILE = "has no rdmacheck_profile"


def run_provision(target: Target, *, remove: bool = False) -> list[Result]:
    """One result a host."""
    show_progress = PlayProgress()
    left_alone: set[str] = set()

    def on_event(event: Event) -> None:
        show_progress(event)
        if event.kind == "ok" and _NO_PROFILE in event.message:
            left_alone.add(event.host)

    outcome = run_playbook("teardown" if remove else "provision", target, on_event=on_event)

    def result(host: str) -> Result:
        changed = host in outcome.changed
        if host in outcome.failed:
            verdict, text = Verdict.FAIL, outcome.failed[host]
        elif host in outcome.unreachable:
            verdict, text = Verdict.UNKNOWN, f"it cannot be reached: {outcome.unreachable[host]}"
        elif host in left_alone:
            verdict, text = Verdict.SKIP, f"it {_NO_PROFILE}, so nothing on it was changed."
        elif changed:
            verdict, text = Verdict.PASS, "its device was removed." if remove else "its device is ready."
        else:
            verdict, text = Verdict.PASS, "nothing needed changing."
        return Result("provision", verdict, f"{host}: {' '.join(text.split())}", host, details={"changed": changed})

    return [result(host) for host in sorted(outcome.hosts, key=lambda name: (len(name), name))]


@click.command()
@target_options()
@click.option("--remove", is_flag=True, help="Take the devices away again, as the teardown playbook does.")
@format_option("table", "json")
def provision(target: Target, remove: bool, output_format: str) -> None:
    """Give each host the RDMA device that its variable rdmacheck_profile names."""
    results = run_provision(target, remove=remove)
    if output_format == "json":
        print_json(results_document(results))
    else:
        print_table(results)
        print_verdict(results)
    sys.exit(overall(results).exit_status)
