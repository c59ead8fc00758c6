"""`rdmacheck provision`: give each host the device that its profile names."""

from datetime import UTC, datetime

import click

from rdmacheck.cli.options import refuse_overwriting, target_options
from rdmacheck.cli.output import Output, output_options
from rdmacheck.cli.progress import PlayProgress
from rdmacheck.engine import Event, Target, run_playbook
from rdmacheck.reports.report import Report
from rdmacheck.results import Fact, HostPlace, Result, Verdict


class Changed(Fact, frozen=True):
    changed: bool


def run_provision(target: Target, *, remove: bool = False) -> list[Result]:
    """One result a host."""
    show_progress = PlayProgress()
    left_alone: set[str] = set()

    def on_event(event: Event) -> None:
        show_progress(event)
        if event.kind == "ok" and "rdmacheck_no_profile" in event.tags:
            left_alone.add(event.host)

    outcome = run_playbook("teardown" if remove else "provision", target, on_event=on_event)

    def result(host: str) -> Result:
        changed = host in outcome.changed
        if host in outcome.failed:
            verdict, text = Verdict.FAIL, outcome.failed[host]
        elif host in outcome.unreachable:
            verdict, text = Verdict.UNKNOWN, f"it cannot be reached: {outcome.unreachable[host]}"
        elif host in left_alone:
            verdict, text = Verdict.SKIP, "it has no rdmacheck_profile, so nothing on it was changed."
        elif changed:
            verdict, text = Verdict.PASS, "its device was removed." if remove else "its device is ready."
        else:
            verdict, text = Verdict.PASS, "nothing needed changing."
        message = f"{host}: {' '.join(text.split())}"
        return Result("provision", verdict, message, HostPlace(host), facts=(Changed(changed),))

    return [result(host) for host in sorted(outcome.hosts, key=lambda name: (len(name), name))]


@click.command()
@target_options(node_sets=False)
@click.option("--remove", is_flag=True, help="Take the devices away again, as the teardown playbook does.")
@output_options
def provision(target: Target, remove: bool, output: Output) -> None:
    """Give each host the RDMA device that its variable rdmacheck_profile names."""
    refuse_overwriting(output.path, target)
    started = datetime.now(UTC)
    output.conclude(Report({"provision": run_provision(target, remove=remove)}, started))
