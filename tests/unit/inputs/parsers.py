"""Every parser of ours, with its samples and all that is done with what it reads. `scripts/fuzz` uses this too."""

import contextlib
import gzip
import json
import shutil
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import click
import msgspec
from msgspec.structs import replace

from ansible_collections.rdmacheck.fabric.plugins.module_utils.netlink import codec
from ansible_collections.rdmacheck.fabric.plugins.module_utils.netlink import rdma as netlink_client
from ansible_collections.rdmacheck.fabric.plugins.module_utils.pma import mad
from ansible_collections.rdmacheck.fabric.plugins.module_utils.sweep import attributes
from rdmacheck.audit import audit, load_policy, load_snapshot, parse_policy
from rdmacheck.audit.listing.listing import list_counters
from rdmacheck.audit.rollover import replacing
from rdmacheck.audit.sources.files import load_audited
from rdmacheck.audit.sources.hosts import Collection, snapshot_here
from rdmacheck.audit.subnet.rollover import next_baseline
from rdmacheck.cli.soaking import parse_duration
from rdmacheck.comparison import compare
from rdmacheck.comparison.table import lines
from rdmacheck.engine.clustershell import topology as gateways
from rdmacheck.engine.clustershell.nodeset import limited, select
from rdmacheck.engine.slurm.queries import parse_cluster
from rdmacheck.engine.variables import parse_variables
from rdmacheck.errors import InputError
from rdmacheck.evidence.sweep import Sweep, load_sweep
from rdmacheck.lab.emulator.netdev import LinkState
from rdmacheck.lab.emulator.rdma_netlink import Identity, RdmaNetlink
from rdmacheck.lab.emulator.stock.cm import messages
from rdmacheck.lab.ibsim.wiring import net_file, wiring_for
from rdmacheck.nightly import news
from rdmacheck.nightly.archive import Archive, Night
from rdmacheck.nightly.changes import mark_changes
from rdmacheck.nightly.history import read_history
from rdmacheck.nightly.saved import open_report
from rdmacheck.plan import load_plan
from rdmacheck.plan.slurm_topology import load_slurm_topology
from rdmacheck.plan.workload import Workload
from rdmacheck.prediction import predict
from rdmacheck.reports.dry_run import describe_schedule
from rdmacheck.reports.formats import FORMATS
from rdmacheck.reports.listing.data import as_csv, as_json
from rdmacheck.reports.listing.table import as_table
from rdmacheck.reports.report import Report
from rdmacheck.support.ibnetdiscover import load_name_map, load_wiring
from rdmacheck.support.inputs import parse_input
from rdmacheck.support.strict_yaml import parse_yaml
from rdmacheck.validation.narrowing.failures import failures_of
from rdmacheck.validation.schedule import deadline_for, schedule
from tests.unit.emulator.fuzz import reseal
from tests.unit.emulator.network import Network
from tests.unit.emulator.traffic import Pair
from tests.unit.inputs import samples
from tests.unit.inputs.mutations import of_bytes, of_json, of_text, of_yaml
from tests.unit.inputs.samples import typed
from tests.unit.paths.fabrics import Clos


def _write_file(data, path):
    path.write_bytes(data)
    return path


def _as_argument(data, _path):
    """As Python gets it from a command line, which cannot hold a zero."""
    return data.replace(b"\0", b"").decode(errors="surrogateescape")


def _as_it_is(data, _path):
    return data


class Parser(NamedTuple):
    samples: Callable[[], list[bytes]]
    mutate: Callable
    read: Callable
    #: What the product goes on to do with what was read.
    use: Callable = repr
    #: How many spoilt samples the test tries.
    tries: int = 100
    #: How the bytes reach `read`.
    deliver: Callable = _write_file

    def attempt(self, data, folder):
        """Return whether it was read. Anything but that, or a refusal which names the file, is raised."""
        given = self.deliver(data, folder / "input")
        try:
            value = self.read(given)
        except (InputError, click.BadParameter, codec.NetlinkError) as refusal:
            if isinstance(given, Path) and str(given) not in str(refusal):
                raise AssertionError(f"the refusal names no file: {refusal}") from refusal
            return False
        # What is sound by itself may not fit the hosts, as a policy that names a counter that none has.
        with contextlib.suppress(InputError):
            self.use(value)
        return True


def _folder_of(sample_folders):
    """Writes a folder that is given as JSON. A file whose content has become null is a folder."""

    @cache
    def names():
        return {name for sample in sample_folders() for name in json.loads(sample)}

    def write(data, root):
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir()
        try:
            files = {name: content for name, content in json.loads(data).items() if name in names()}
        except (ValueError, AttributeError, RecursionError):
            files = {}
        for name, content in files.items():
            (root / name if content is None else (root / name).parent).mkdir(parents=True, exist_ok=True)
            if content is not None:
                text = (content if isinstance(content, str) else json.dumps(content)).encode(errors="surrogatepass")
                (root / name).write_bytes(gzip.compress(text, 1) if name.endswith(".gz") else text)
        return root

    return write


# What is done with what was read


def _write(report, formats=FORMATS):
    report.verbose = True
    for name in formats:
        FORMATS[name].write(report)
        FORMATS[name].caveats(report)


def _compare(one, other):
    for comparison in compare.compare(one, other), compare.compare(other, one):
        json.dumps(comparison.to_json())
        list(lines(comparison, 100, verbose=True))


@cache
def _sound_run():
    return open_report(samples.DATA / "golden/runs/bounded.json.gz")


def _report(report):
    _write(report)
    _compare(_sound_run(), report)
    if report.run:
        failures_of(report.run, report.parts["validation"])


def _report_night(path):
    report = mark_changes(open_report(path))
    report.trend = read_history(None, report)
    _write(report, ("table", "json", "html", "markdown"))
    night = Night(report.path)
    untold = news.add_untold(Archive(path), night, report)
    news.as_text(night, report, untold)
    news.as_json(night, report, untold)


def _audited(snapshot, baseline=None, policy=None):
    return Report({"audit": audit(snapshot, baseline, policy)}, snapshot.time, snapshot=snapshot, baseline=baseline)


def _audit_briefly(snapshot):
    _write(_audited(snapshot), ("json", "prometheus"))
    as_table(list_counters(snapshot, None, []), 100)


def _audit(snapshot):
    """As the later of two snapshots, and as the earlier."""
    sound = samples.job()
    for earlier, later in (sound.before, snapshot), (snapshot, sound.after):
        report = _audited(later, earlier, _sound_policy())
        _write(report, FORMATS if later is snapshot else ["json"])
        listing = list_counters(later, earlier, [])
        as_table(listing.top(5), 100), "".join(as_csv(listing)), "".join(as_json(listing))
        replacing(earlier, later)
    _compare(_audited(sound.after), _audited(snapshot))


@cache
def _sound_policy():
    return parse_policy(parse_yaml(samples.POLICY, "the sample"))


def _audit_sweep(sweep):
    for earlier, later in (samples.sweep(0), sweep), (sweep, samples.sweep(2)):
        report = Report.of_sweep(later, earlier)
        _write(report, FORMATS if later is sweep else ["json"])
        next_baseline(report.sweep)
    _compare(Report.of_sweep(samples.sweep(0)), Report.of_sweep(sweep))


def _audit_either(audited):
    (_audit_sweep if isinstance(audited, Sweep) else _audit_briefly)(audited)


def _apply_policy(policy):
    _write(_audited(samples.job().after, samples.job().before, policy), ["json"])
    _write(Report.of_sweep(samples.sweep(1), samples.sweep(0), policy), ["json"])
    _write(Report.of_job(replace(samples.job(), policy=policy.documents())), ["json"])


def _read_plan(path):
    path.with_name("topology.conf").write_text(samples.TOPOLOGY_CONF)
    return load_plan(path)


def _schedule(plan):
    run = Clos(2, rails=1).planned(paths=False)
    plan.require_hosts(list(run.hosts))
    run.plan = plan.to_json()
    run.jobs, run.omissions = schedule(plan, run)
    deadline_for(plan, run.jobs)
    describe_schedule(run)
    msgspec.json.encode(run)
    _write(Report.of_run(run), ["json"])


def _read_workload(text):
    return parse_input(Workload, dict(word.partition("=")[::2] for word in text.split()), "workload")


def _predict(workload):
    predict(workload.transport, workload.op, workload.message_bytes, workload.count, workload.mtu or 1024, 4)


def _judge_sweep_with(**more):
    _write(Report.of_sweep(samples.sweep(1), **more), ["json", "html"])


def _read_simulated(path):
    path.write_text(net_file(wiring_for(SimpleNamespace(cabling=path))))
    return load_wiring(path)


# From the wire and the kernel, where nothing is refused aloud but a netlink answer


def _mads():
    return [mad.encode_get(attribute, 7, 1) for attribute in mad.ATTRIBUTES]


def _read_mad(answer):
    """Only an answer of the right size gets past the transports."""
    mad.answers(_mads()[0], answer), mad.has_zeroed_header(answer)
    whole = answer[: mad.MAD_BYTES].ljust(mad.MAD_BYTES, b"\xff")
    port = attributes.PortInfo(whole)
    counters = [mad.saturated(attribute, mad.decode(attribute, whole)) for attribute in mad.ATTRIBUTES]
    return counters, mad.refusal(whole), attributes.node_info(whole), attributes.description(whole), port.speed(port)


def _read_netlink_answer(datagram):
    client = object.__new__(netlink_client.RdmaNetlink)
    payloads = [each.payload for each in codec.messages(datagram) if not each.error() or each.type > codec.DONE]
    client._socket, client._indexes = SimpleNamespace(request=lambda _: payloads), {"rxe0": 1}
    return client.statistics("rxe0"), client.netdev("rxe0"), client.counter_status("rxe0"), client.devices()


def _answer_netlink(request):
    (node,) = Network("rxe-next")
    netdev = SimpleNamespace(index=3, state=LinkState("data0", True, True, 9000, bytes(6)))
    return RdmaNetlink(node.device, netdev, Identity(1, "rxe0", bytes(8))).answer(request, 1, True)


def _connected_pair():
    network = Network("rxe-next", "rxe-next")
    pair = Pair(*network, size=300, mtu=256)
    pair.expect(4)
    return network, pair


def _packets():
    network, pair = _connected_pair()
    for op in ("send", "write_imm", "read", "cmp_swap"):
        pair.do(op, length=8), pair.do(op)
    return [frame for _, frame in network.take_frames()]


def _receive_packet(datagram):
    """With a right ICRC, or it would get no further than that."""
    network, pair = _connected_pair()
    network.lose("n1", 1, 0)
    pair.sender.post_send([pair.request(op, length=8) for op in ("send", "send", "read", "cmp_swap")])
    network.run(0)
    for host in network:
        host.device.receive_all([reseal(datagram) if len(datagram) > 40 else datagram] * 2)
    network.run(0)


def _cm_messages():
    return [kind.pack(7, b"private", sender=1, receiver=2) for kind in messages._FORMATS.values()]


def _answer_cm_message(datagram):
    message = messages.parse(datagram)
    return message and messages.answer_to_stranger(message)


_ROUTES = "[routes]\nhead: gateway[1-2]\n# a rack\ngateway[1-2]: inner1,n[1-8]\ninner1: m[01-10]\n"
_SINFO = "n1|batch*|up|idle|none\nn2|batch*|up|drained*|bad fan\nn2|debug|inact|down~|none\n"


def _read_gateways(path):
    with (
        mock.patch.object(gateways, "config_paths", lambda name: [str(path)] * (name == "topology.conf")),
        mock.patch.object(gateways, "this_host", return_value="head"),
    ):
        return gateways.find_gateway_tree()


def _option(read, *texts, use=repr):
    return Parser(typed(*texts), of_text, read, use, deliver=_as_argument)


def _binary(sample_bytes, read):
    return Parser(sample_bytes, of_bytes, read, deliver=_as_it_is)


PARSERS = {
    "plan": Parser(typed(samples.PLAN, samples.PLAN, samples.FOCUSED_PLAN), of_yaml, _read_plan, _schedule),
    "policy": Parser(typed(samples.POLICY), of_yaml, load_policy, _apply_policy),
    "thresholds": Parser(typed(samples.THRESHOLDS), of_text, load_policy, _apply_policy, 40),
    "topology.conf": Parser(typed(samples.TOPOLOGY_CONF), of_text, load_slurm_topology),
    "gateways": Parser(typed(_ROUTES), of_text, _read_gateways),
    "sinfo": _option(parse_cluster, _SINFO, use=lambda cluster: list(map(str, cluster.nodes.values()))),
    "host-file": Parser(typed(samples.HOST_FILE), of_text, lambda path: select([], [path])),
    "cabling": Parser(typed(samples.WIRING), of_text, load_wiring, lambda read: _judge_sweep_with(cabling=read)),
    "ibsim-topology": Parser(typed(samples.WIRING), of_text, _read_simulated),
    "name-map": Parser(typed(samples.NAME_MAP), of_text, load_name_map, lambda read: _judge_sweep_with(names=read), 40),
    "paste": Parser(samples.pastes, of_text, load_audited, _audit_either, 200),
    "gzip": Parser(samples.gzipped, of_bytes, load_audited, _audit_either),
    "sosreport": Parser(
        samples.trees,
        of_json,
        lambda root: snapshot_here(Collection(), root),
        _audit_briefly,
        deliver=_folder_of(samples.trees),
    ),
    "snapshot": Parser(samples.snapshots, of_json, partial(load_snapshot, read_only=True), _audit, 50),
    "sweep": Parser(samples.sweeps, of_json, load_sweep, _audit_sweep, 50),
    "run": Parser(samples.runs, of_json, open_report, _report, 60),
    "account": Parser(samples.accounts, of_json, open_report, _report, 50),
    "nights": Parser(samples.nights, of_json, _report_night, tries=30, deliver=_folder_of(samples.nights)),
    "node-set": _option(lambda text: select([text]), *samples.HOST_FILE.split()[3:]),
    "limit": _option(lambda text: limited(["n1", "n2", "m10"], text), "n[1-2],!n2", "~^n\\d{1,2}$,&n*", "all,m?0"),
    "variables": _option(lambda text: parse_variables([text]), "rdmacheck_gids='a b' rdmacheck_agent_port=4792"),
    "duration": _option(lambda text: parse_duration(None, None, text), "1h30m", "8:00:00", "1.5 days", "90"),
    "workload": _option(_read_workload, "transport=uc op=write size=1.5MiB count=10 mtu=4K ip=6", use=_predict),
    "mad": _binary(_mads, _read_mad),
    "netlink-answer": _binary(lambda: samples.netlink("replies"), _read_netlink_answer),
    "netlink-request": _binary(lambda: samples.netlink("request"), _answer_netlink),
    "packet": _binary(_packets, _receive_packet),
    "cm-message": _binary(_cm_messages, _answer_cm_message),
}
