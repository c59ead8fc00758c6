"""Every way of reaching a fleet, each with the same two methods. A new way is a row of WAYS."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass

from rdmacheck.audit import load_snapshot
from rdmacheck.testing.audit import take_snapshot
from tests.fleets.support import ALL, results_of
from tests.lab.gateways import through_gateways
from tests.lab.support import rdmacheck
from tests.lab.validation import cluster


def _here(lab, admin, arguments):
    return rdmacheck(*arguments)


def _through_gateways(lab, admin, arguments):
    return rdmacheck(*arguments, env=os.environ | through_gateways(lab, admin.home)[0])


def _on_the_head(lab, admin, arguments):
    return admin.run("rdmacheck", *arguments)


@dataclass(frozen=True)
class ByCommand:
    #: The options that choose the lab's nodes.
    target: Callable
    run: Callable = _here

    def snapshot(self, lab, admin):
        path = admin.home / "snapshot.json"
        path.unlink(missing_ok=True)
        done = self.run(lab, admin, ["snapshot", *self.target(lab), "-o", path])
        assert path.exists(), done.stderr
        return load_snapshot(path)

    def validate(self, lab, admin, plan):
        path = admin.home / "plan.json"
        path.write_text(json.dumps(plan))
        return results_of(self.run(lab, admin, ["validate", *self.target(lab), "--plan", path, "--format", "json"]))


class ByTestinfra:
    def snapshot(self, lab, admin):
        return take_snapshot(cluster(lab).hosts.values())

    def validate(self, lab, admin, plan):
        return json.loads(json.dumps([result.to_json() for result in cluster(lab).validate(plan).results]))


WAYS = {
    "ssh": ByCommand(lambda lab: ["-w", ALL, "--ssh-config", lab.ssh_config]),
    "ansible": ByCommand(lambda lab: ["-i", lab.inventory]),
    "testinfra": ByTestinfra(),
    "gateways": ByCommand(lambda lab: ["-w", ALL, "--ssh-config", lab.ssh_config], _through_gateways),
    # Last, since Slurm takes a minute to take back a node that was cut off.
    "slurm": ByCommand(lambda lab: ["-w", ALL, "--via", "slurm"], _on_the_head),
}
