"""Runs for the reports to show, all made from recorded evidence."""

import json
from pathlib import Path

import msgspec

from rdmacheck.audit import load_snapshot, save_snapshot
from rdmacheck.evidence.run import MulticastJob, PortId, Run
from rdmacheck.evidence.store import load_run, save_run, stored_run_type
from rdmacheck.nightly import keeping
from rdmacheck.nightly.archive import Archive
from rdmacheck.nightly.history import read_history
from rdmacheck.nightly.saved import open_report

DATA = Path(__file__).parents[2] / "data/runs"
HEALTHY, FAULTY, THREE = (DATA / f"{name}.json.gz" for name in ("healthy", "faulty", "three"))

MARKUP = (
    "=1+1 <script>alert(1)</script><img src=x onerror=alert(2)>\"'&amp; ]]> <!-- </title></style> "
    "**b** _i_ `c` [l](http://x.invalid) www.x.invalid | ~~s~~ # SKIP \\ {{ 7*7 }}{% if %} [red]r[/red]"
    "\x00\x1b[2J\r\nok 1 forged\n# head\u202e\uffff"
)


def renamed(value, names):
    """A copy of a run or snapshot in which strings are replaced."""
    text = msgspec.json.encode(value).decode()
    for old, new in names.items():
        text = text.replace(json.dumps(old), json.dumps(new))
    return msgspec.json.decode(text, type=stored_run_type() if isinstance(value, Run) else type(value))


def saved(run, path):
    save_run(run, path)
    return path


def full_of_markup(value):
    return renamed(value, {"node3": MARKUP, "rxe0": f"dev{MARKUP}"})


def snapshot():
    return load_snapshot(DATA / "snapshot.json.gz")


def cluster(hosts, special=HEALTHY):
    """Blocks of four hosts, of which the middle one repeats `special`. All are in the same multicast groups."""
    blocks, whole = hosts // 4, {}
    healthy, middle = load_run(HEALTHY), load_run(special)
    for block in range(blocks):
        names = {f"node{number}": f"gpu{4 * block + number:03}" for number in range(1, 5)}
        part = whole[block] = renamed(middle if block == blocks // 2 else healthy, names)
        for job in part.jobs:
            job.id += 1000 * block
        for record in (record for host in part.hosts.values() for record in host.records):
            record.job += 1000 * block
    main = whole[blocks // 2]
    for part in whole.values():
        if part is not main:
            _join_groups(part, main)
    return Run(
        id="cluster",
        started=middle.started,
        finished=middle.finished,
        plan=middle.plan,
        hosts={name: host for part in whole.values() for name, host in part.hosts.items()},
        jobs=[job for part in whole.values() for job in part.jobs],
    )


def _join_groups(part, main):
    """Every host of the part hears what its third did, which never sends."""
    own, shared = ([job for job in run.jobs if isinstance(job, MulticastJob)] for run in (part, main))
    part.jobs = [job for job in part.jobs if job not in own]
    for small, large in zip(own, shared, strict=True):
        heard = next(record for record in part.hosts[small.ends[2].host].records if record.job == small.id)
        for name, host in part.hosts.items():
            host.records.append(msgspec.structs.replace(heard, job=large.id, end=len(large.ends)))
            large.ends.append(PortId(name, "rxe0", 1))
            large.behaviours.append("linux")
            for phase in large.phases:
                phase.attached.append(phase.attached[2])
                phase.join_ip.append(True)


def history_of(path, folder=None):
    return read_history(folder, open_report(path))


def keep_night(folder, before, run=None, after=None, policies=(), accept=()):
    """Take the controller's steps of a nightly run, with the evidence given."""
    archive = Archive(folder)
    archive.create()
    night = keeping.start_night(archive, list(policies))
    save_snapshot(before, night.snapshot_file)
    save_snapshot(after or before, night.after_file)
    save_run(run or load_run(HEALTHY), night.run_file)
    report = keeping.write_reports(archive, night)
    keeping.advance_baseline(archive, night, report, list(accept))
    return report
