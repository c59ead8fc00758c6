"""Small sysfs trees and snapshots of our own making."""

import copy
import json
import os
from datetime import UTC, datetime, timedelta

from rdmacheck.audit import audit, parse_policy
from rdmacheck.audit.sources.hosts import Collection, snapshot_here
from rdmacheck.catalogue.perfquery_names import ERROR_NAMES
from rdmacheck.evidence.snapshot import Device, Host, StoredFolder, StoredPort, assemble
from rdmacheck.results import Verdict
from tests.lab.support import rdmacheck

NOON = datetime(2030, 6, 1, 12, tzinfo=UTC)
STANDARD = {
    **dict.fromkeys(ERROR_NAMES.values(), 0),
    "port_xmit_wait": 0,
    "port_xmit_data": 1000,
    "port_rcv_data": 2000,
    "port_xmit_packets": 10,
    "port_rcv_packets": 20,
}
MLX5 = {"packet_seq_err": 0, "out_of_buffer": 0, "roce_adp_retrans": 0, "rx_write_requests": 0}
#: As a file's content: its read fails with EINVAL, as the kernel's does, or never returns.
EINVAL, STUCK = object(), object()


def write_tree(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if content is EINVAL:
            path.symlink_to("/proc/self/ns/net")
        elif content is STUCK:
            os.mkfifo(path)
        elif content is not None:
            path.write_text(f"{content}\n")
    return root


def card_files(name="mlx5_0", standard=STANDARD, own=MLX5, **more):
    """A healthy card. Each of `more` is a counter to change or, with `__` for `/`, a file under the device."""
    files = {
        "fw_ver": "28.41.1000",
        "ports/1/state": "4: ACTIVE",
        "ports/1/phys_state": "5: LinkUp",
        "ports/1/rate": "400 Gb/sec (4X NDR)",
        "ports/1/link_layer": "InfiniBand",
    }
    for folder, counters in (("counters", standard), ("hw_counters", own)):
        files |= {f"ports/1/{folder}/{counter}": more.pop(counter, value) for counter, value in counters.items()}
    files |= {path.replace("__", "/"): content for path, content in more.items()}
    return {f"class/infiniband/{name}/{path}": content for path, content in files.items()}


def read_tree(root, files=None, **options):
    return snapshot_here(Collection(**options), write_tree(root, files or {}))


def read_twice(root, before, now, hours=1):
    """A tree some hours on, and as it was: the snapshot and its baseline."""
    snapshot, baseline = read_tree(root / "now", now), read_tree(root / "before", before)
    snapshot.hosts["localhost"].time = baseline.hosts["localhost"].time + timedelta(hours=hours)
    return snapshot, baseline


def only_port(snapshot):
    (host,) = snapshot.hosts.values()
    (device,) = host.devices.values()
    return device.ports["1"]


def folder(**values):
    return StoredFolder(values, {})


def card(*, state="ACTIVE", rate=400.0, mtu=4092, link_layer="InfiniBand", folders=None, **fields):
    """An mlx5 device. Each of `fields` is a counter to change or a field of the device."""
    counters = folders or {
        "counters": folder(**{name: fields.pop(name, value) for name, value in STANDARD.items()}),
        "hw_counters": folder(**{name: fields.pop(name, value) for name, value in MLX5.items()}),
    }
    port = StoredPort(state=state, rate=rate, mtu=mtu, link_layer=link_layer, counters=copy.deepcopy(counters))
    return Device(**{"driver": "mlx5_core", "firmware": "28.41.1000", **fields}, ports={"1": port})


def host(devices=None, *, hours=0, **fields):
    devices = {"mlx5_0": devices or card()} if not isinstance(devices, dict) else devices
    return Host(devices, **{"time": NOON + timedelta(hours=hours), "boot_id": "first", **fields})


def fleet(**hosts):
    return assemble(hosts, sorted({"all", *(group for each in hosts.values() for group in each.groups)}))


def judge(now, before=None, policy=None, hours=1, **fields):
    """Audit one host's card or cards, against their state some hours earlier."""
    baseline = None if before is None else fleet(gpu1=host(before))
    return audit(fleet(gpu1=host(now, hours=hours, **fields)), baseline, parse_policy(policy), NOON)


def findings(results):
    """The verdict and cause of all that is not a pass or a skip."""
    return {(r.verdict.value, r.cause) for r in results if r.verdict not in (Verdict.PASS, Verdict.SKIP)}


def with_cause(results, cause):
    (result,) = (result for result in results if result.cause == cause)
    return result


def growth(results):
    (result,) = (result for result in results if result.check == "traffic")
    return result.details["since_baseline"]


def audit_command(*arguments):
    """The exit status and the JSON document."""
    done = rdmacheck("audit", *arguments, "--format", "json")
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)
