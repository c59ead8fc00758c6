"""Valid inputs of each kind, which are small and between them use most fields."""

import gzip
import json
from datetime import timedelta
from functools import cache
from pathlib import Path

import msgspec

from rdmacheck.audit.sources.pasted import parse_pasted
from rdmacheck.evidence.job import Ending, Span
from rdmacheck.evidence.run import Record
from rdmacheck.evidence.snapshot import Bond, Pcie, PcieLink, StoredFolder
from rdmacheck.evidence.soak import KeptResult
from rdmacheck.evidence.sweep import BlindPort, Cable, End, Member, Node
from rdmacheck.plan import parse_plan
from rdmacheck.reports.report import Report
from rdmacheck.validation.schedule import schedule
from tests.unit.account.jobs import MB, Job
from tests.unit.audit.test_paste_cases import CASES, PASTES
from tests.unit.audit.test_sweeps import CABLING, LEAF, star
from tests.unit.paths.fabrics import Clos
from tests.unit.validation.evidence import up
from tests.unit.validation.test_soak import rounds, soaked

DATA = Path(__file__).parents[2] / "data"

PLAN = """\
topology: sample
sample: 2
seed: 3
workloads:
  - {op: write, size: 1MiB, count: 2, mtu: 1024, ip: 4}
  - {transport: ud, size: 64, from: node1, to: node2}
multicast:
  - {group: 239.192.0.1, count: 4, size: 200, join_seconds: 0.5, senders: node1, members: ["node[1-2]"]}
paths: {flows: 2, count: 32, topology_conf: topology.conf, switches: {spine1: [10.101.0.0/16]}}
floors: {bandwidth_gbps: 90.5, latency_us: 5.5, iterations: 100, tcp_port: 18515}
optional_counters: [cc_rx_ce_pkts]
traffic_class: 106
deadline: 60.5
"""
FOCUSED_PLAN = """\
focus:
  suspects: [{host: node1, device: mlx5_0, port: 1, checks: [accounting], tests: [rc send], least_ports: 1}]
  pairs: [[[node1, mlx5_0, 1], [node2, mlx5_0, 1]]]
  crossings: [spine1]
workloads: [{op: send}]
"""
POLICY = """\
expect:
  - {devices: "driver:mlx5", ports: 2, rate: 400 Gb/s, firmware: ["28.41.*"], mtu: 4092, width: 4X}
  - {rate: 200.5, pcie: {width: 16, speed: 32.5}}
limits:
  port_xmit_discards: {max: 5, per_hour: 0.5}
  port_rcv_packets: {min: 1}
same: [firmware, {name: rate, devices: "link_layer:Ethernet"}]
waivers:
  - {hosts: "n[1-2]", counter: link_downed, port: 1, check: errors, reason: on order, expires: 2999-01-01}
job: {max_resends: 3, max_ip_share: 0.5}
groups:
  gpu:
    limits: {symbol_error: {max: 0}}
"""
THRESHOLDS = "# site\nSymbolErrorCounter=10\nLinkDownedCounter=0x10\nPortXmitDiscards=010\n"
TOPOLOGY_CONF = """\
SwitchName=leaf1 Nodes=node[1-1],gpu[01-04] LinkSpeed=100  # rack 1
SwitchName=leaf2 \\
  Nodes=node2
SwitchName=spine1 Switches=leaf[1-2]
"""
WIRING = f"# Initiated from node 0000000000000001\ndevid=0xd2f0\nswitchguid=0x100(100)\n{CABLING}"
NAME_MAP = '# names\n0x0000000000000100 "leaf1"\n0x1 gpu1 mlx5_0 # first\n'
HOST_FILE = "# rack 1\ngpu[01-04,7] slots=8\nroot@login1:2\nfe80::1\nn[1-6/2]!n3,r[1-2]n[1-2]&r1n[1-9]\n"


def typed(*texts):
    return lambda: [text.encode() for text in texts]


def _encoded(*values):
    return [msgspec.json.encode(value) for value in values]


def _stored(path):
    return json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())


def _shortened(run):
    """With the first and the last job of each kind."""
    kept = {job["kind"]: job["id"] for job in run["jobs"]}, {job["kind"]: job["id"] for job in run["jobs"][::-1]}
    ids = {number for each in kept for number in each.values()}
    run["jobs"] = [job for job in run["jobs"] if job["id"] in ids]
    for host in run["hosts"].values():
        host["records"] = [record for record in host.get("records", ()) if record["job"] in ids]
    return run


def _run_with_floors():
    run = Clos(2, rails=1, leaves=0).planned(paths=False)
    run.plan |= {"floors": {"bandwidth_gbps": 90.0, "latency_us": 5.0}}
    run.jobs, run.omissions = schedule(parse_plan(run.plan), run)
    for job in run.jobs:
        for index, end in enumerate(job.ends):
            run.hosts[end.host].records.append(Record(job.id, index, up(), measured=42.5))
    return run


def runs():
    recorded = [_shortened(_stored(path)) for path in sorted(DATA.glob("golden/runs/*"))]
    settings = {"flows": 3, "switches": {"spine1": ["10.101.0.0/16"]}}
    faults = ({"leaf1 <-> spine2": "loss"}, {"spine1": "link-down"}, {"spine1": "blocked-port"})
    probed = [Clos(4, rails=1, spines=2).run(each, paths=settings) for each in faults]
    return _encoded(*recorded, *probed, *[soaked(rounds(".ab")), _run_with_floors()] * 2)


@cache
def job():
    """Two hosts that did a little of everything."""
    done = Job().send("n1", "n2", 50 * MB).carry("n1", "mgmt0", MB).count("n2", symbol_error=9, out_of_sequence=3)
    for hosts, uptime in (done.before, 50.5), (done.after, 60.5):
        for host in hosts.values():
            host.uptime, host.groups, host.policy = uptime, ["gpu"], {"limits": {"link_downed": {"max": 1}}}
            card, port = host.devices["dev0"], host.devices["dev0"].ports["1"]
            errors = {"aer_correctable": StoredFolder({"TOTAL_ERR_COR": 1}, {}, settled={"TOTAL_ERR_COR": 1})}
            card.pcie = Pcie(PcieLink(8, 16.0), PcieLink(16, 32.0), PcieLink(16, 32.0), errors)
            card.firmware, port.width, port.bond = "28.41.1000", 4, Bond("bond0", ["eth0", "eth1"], 1)
    spans = [Span(5.0, 25e6, 1e6, 3.0)] * 2
    policy = {"job": {"max_resends": 1}}
    record = done.record(policy, ending=Ending(["train"], 1), min_bytes=MB, spans=spans, reset_between_samples=["n2"])
    record.after.time = record.before.time + timedelta(seconds=10)
    return record


def accounts():
    return _encoded(job())


def snapshots():
    pasted = (parse_pasted(PASTES[name], name) for name in ("ibqueryerrors", "iblinkinfo", "failed-host"))
    return _encoded(*[job().after] * 3, _stored(DATA / "runs/snapshot.json.gz"), *pasted)


def sweep(hours):
    swept, spine = star(hours), f"{0x200:016x}"
    swept.nodes[spine] = Node(spine, "switch", 1, 8, "spine1", lid=10, lmc=1)
    for port in (5, 6):
        traffic = {"port_xmit_data": 10**9 * hours, "port_xmit_wait": 10**9 * hours, "port_rcv_packets": 100}
        ends = (End(node, port, errors={"symbol_error": 9 * hours}, traffic=traffic) for node in (LEAF, spine))
        swept.cables.append(Cable(tuple(ends), "ACTIVE", 4, "HDR", swept.time))
    swept.cables[0].ends[0].settled, swept.cables[0].ends[0].guid = {"symbol_error": 1}, f"{1:016x}"
    swept.blind, swept.names, swept.gets = [BlindPort(spine, 8, "no answer")], {spine: "top"}, {"smp": 9, "pma": 9}
    swept.groups, swept.members = ["gpu"], {"gpu1": Member(["gpu"], {"expect": {"width": 4}})}
    return swept


def sweeps():
    return _encoded(sweep(1))


def nights():
    """A folder is given as its files by name."""
    root = DATA / "nightly-format-1"
    paths = [path for path in sorted(root.rglob("*.json*")) if path.name != "after.json.gz"]
    files = {str(path.relative_to(root)): _stored(path) for path in paths}
    files |= {name: _shortened(run) for name, run in files.items() if name.endswith("run.json.gz")}
    last = max(name.rpartition("/")[0] for name in files)
    finding = KeptResult.of(Report.of_run(next(rounds("a"))).results[0])
    marks = {"format": 1, "unchecked": {"0001": ["x"]}, "accepted": ["n*"], "new": [], "former": [["fixed", finding]]}
    files |= {f"{last}/marks.json": marks, f"{last}/policy/1.yml": THRESHOLDS}
    files[f"{last}/night.json"]["policies"] = ["policy/1.yml"]
    own = {name: content for name, content in files.items() if not name.endswith(".gz")}
    alone = {name: content for name, content in own.items() if "0001-" not in name}
    untold = {"status": "new", **finding.restore().to_json()}
    own["untold.json"] = {"format": 1, "nights": [{"night": "0001", "findings": [untold]}]}
    return _encoded(files, own, own, alone)


def pastes():
    return [text.encode() for text in (*PASTES.values(), (DATA / "golden/audits/perfquery.txt").read_text())]


def trees():
    """Sosreports, and copies of sysfs."""
    folders = [(f"{case['input']}/", case["files"]) for name, case in CASES.items() if name not in PASTES]
    inside = ({name.removeprefix(top): files[name] for name in files if name.startswith(top)} for top, files in folders)
    return _encoded(*inside)


def gzipped():
    return [gzip.compress(content, mtime=0) for content in (PASTES["ibstat"].encode(), *sweeps())]


def netlink(part):
    exchanges = _stored(DATA / "captures/netlink-7.3.json")["exchanges"]
    found = [each["replies"] if part == "replies" else [each["request"]] for each in exchanges]
    return [bytes.fromhex(text) for texts in found for text in texts]
