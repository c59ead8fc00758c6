"""Device trees from real machines. They are not ours to ship: RDMACHECK_SYSFS_TREES names their folder."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import closing, suppress
from datetime import timedelta
from http.client import HTTPConnection
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from rdmacheck.audit import audit
from rdmacheck.results import overall
from tests.lab.support import wait_until
from tests.unit.audit.support import EINVAL, findings, growth, read_tree

FOLDER = os.environ.get("RDMACHECK_SYSFS_TREES")
TREES = {path.stem: json.loads(path.read_text()) for path in sorted(Path(FOLDER).glob("*.json"))} if FOLDER else {}
pytestmark = pytest.mark.skipif(not FOLDER, reason="RDMACHECK_SYSFS_TREES is not set")

VERDICTS = {
    "mlx5-cx7-ib-symbol-error-stuck": "fail",
    "mlx5-h100-9hca-gpud": "fail",
    "mlx5-cx7-ib-unreadable": "unknown",
    "i40iw-no-pma-nodeexporter": "unknown",
    "ionic-emulated-rocm-ernic": "unknown",
    "mlx5-cx8-port-disabled": "warn",
    "mlx5-cx7-roce-busy": "warn",
    "qib-32bit-saturated-hwloc": "warn",
    "mlx4-counters-ext-nodeexporter": "warn",
}
#: Where our bytes differ from node_exporter's, as docs/snapshots.md explains.
DIFFERENT = {("mlx4-counters-ext-nodeexporter", "2")}


def snapshot_of(name, root):
    files = {path: text.rstrip("\n") for path, text in TREES[name]["files"].items()}
    return read_tree(root, files | dict.fromkeys(TREES[name].get("unreadable", ()), EINVAL))


def ports_of(snapshot):
    devices = snapshot.hosts["localhost"].devices
    return {(name, number): port for name, device in devices.items() for number, port in device.ports.items()}


def bytes_in_files(files, device, number):
    """Worked out apart from the catalogue."""
    prefix = f"class/infiniband/{device}/ports/{number}/"
    values = {path.removeprefix(prefix): int(text) for path, text in files.items() if text.strip().isdigit()}
    for scale, sent, received in [
        (4, ["counters_ext/port_xmit_data_64"], ["counters_ext/port_rcv_data_64"]),
        (4, ["counters/port_xmit_data"], ["counters/port_rcv_data"]),
        (1, ["tx_bytes"], ["rx_bytes"]),
        (1, ["hw_tx_bytes_cnt"], ["hw_rx_bytes_cnt"]),
        (1, ["total_bytes_sent"], ["total_bytes_received"]),
        (1, ["ip4OutOctets", "ip6OutOctets"], ["ip4InOctets", "ip6InOctets"]),
        (1, ["tx_rdma_ucast_bytes", "tx_rdma_mcast_bytes"], ["rx_rdma_ucast_bytes", "rx_rdma_mcast_bytes"]),
    ]:
        with suppress(KeyError):
            totals = [sum(values[n if "/" in n else f"hw_counters/{n}"] for n in names) for names in (sent, received)]
            return tuple(None if total == 2**32 - 1 else total * scale for total in totals)
    return None, None


def test_the_folder_holds_the_trees():
    assert set(VERDICTS) <= set(TREES)


@pytest.mark.parametrize("name", TREES)
def test_bytes_and_verdict(tmp_path, name):
    snapshot = snapshot_of(name, tmp_path)
    results = audit(snapshot)
    assert overall(results) in ([VERDICTS[name]] if name in VERDICTS else ["pass", "warn"])
    assert ("warn", "unknown-counter") not in findings(results)
    for (device, number), port in ports_of(snapshot).items():
        assert (port.tx_bytes, port.rx_bytes) == bytes_in_files(TREES[name]["files"], device, number)
        if expected := TREES[name].get("expected", {}).get(f"{device}/{number}"):
            assert port.tx_bytes == expected.get("ext_tx_bytes", expected["tx_bytes"])
            assert port.rx_bytes == expected.get("ext_rx_bytes", expected["rx_bytes"])
            assert port.rate * 1e9 / 8 == expected["rate_bytes_per_s"]


@pytest.mark.parametrize("name", [name for name, tree in TREES.items() if "later" in tree])
def test_a_later_sample_gives_its_deltas_and_no_failure(tmp_path, name):
    files, later = TREES[name]["files"], TREES[name]["later"]
    before, after = snapshot_of(name, tmp_path), read_tree(tmp_path, later["files"])
    after.hosts["localhost"].time = before.hosts["localhost"].time + timedelta(seconds=later["elapsed_s"])
    results = audit(after, before)
    deltas = {path.split("/ports/1/")[1]: int(text) - int(files[path]) for path, text in later["files"].items()}
    assert growth(results)["counters"] == deltas
    assert growth(results)["tx_bytes"] == 4 * deltas["counters/port_xmit_data"]
    assert growth(results)["rx_bytes"] == 4 * deltas["counters/port_rcv_data"]
    assert findings(results) == findings(audit(before))


def node_exporter_bytes(root):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def scrape():
        with suppress(ConnectionError), closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()

    options = [f"--path.sysfs={root}", f"--web.listen-address=127.0.0.1:{port}"]
    command = ["prometheus-node-exporter", "--collector.disable-defaults", "--collector.infiniband", *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as exporter:
        try:
            text = wait_until(scrape, "node_exporter to answer")
        finally:
            exporter.kill()
    figures = {
        "node_infiniband_port_data_transmitted_bytes": "tx_bytes",
        "node_infiniband_port_data_received_bytes": "rx_bytes",
    }
    return {
        (sample.labels["device"], sample.labels["port"], figures[family.name]): sample.value
        for family in text_string_to_metric_families(text)
        if family.name in figures
        for sample in family.samples
    }


@pytest.mark.skipif(not shutil.which("prometheus-node-exporter"), reason="prometheus-node-exporter is not installed")
def test_our_bytes_equal_node_exporters(tmp_path):
    equal, different = set(), set()
    for name in TREES:
        ours = ports_of(snapshot_of(name, tmp_path / name))
        for (device, number, figure), theirs in node_exporter_bytes(tmp_path / name).items():
            (equal if getattr(ours[device, number], figure) == theirs else different).add((name, number))
    assert different == DIFFERENT
    assert len(equal) >= 8
