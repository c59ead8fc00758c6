"""Build saved runs by hand, to show the checks evidence that no lab here can produce."""

import json
from pathlib import Path

from rdmacheck.checks.judge import judge
from rdmacheck.evidence.run import (
    Folder,
    Gid,
    HostEvidence,
    Link,
    PortId,
    PortSurvey,
    Reading,
    Record,
    Run,
    TransferJob,
)
from rdmacheck.prediction import predict

RXE_PACKETS = {"tx_packets": "sent_pkts", "rx_packets": "rcvd_pkts"}
RXE = {**RXE_PACKETS, "tx_bytes": "sent_bytes", "rx_bytes": "rcvd_bytes"}
RXE_EVENTS = ["completer_retry_err", "duplicate_request", "out_of_seq_request", "rcvd_seq_err", "send_err"]
RXE_EVENTS += ["retry_exceeded_err", "retry_rnr_exceeded_err", "rcvd_rnr_err", "send_rnr_err"]
PMA = {
    "tx_packets": "port_xmit_packets",
    "rx_packets": "port_rcv_packets",
    "tx_bytes": "port_xmit_data",
    "rx_bytes": "port_rcv_data",
}
ERDMA = {figure: f"{figure}_cnt" for figure in RXE}
BNXT = {figure: figure.replace("packets", "pkts") for figure in RXE}
START = 1_000_000


def recorded(kernel):
    """The workloads that were recorded on a real kernel."""
    return json.loads((Path(__file__).parents[2] / f"data/captures/linux-{kernel}.json").read_text())


def up():
    return Link("ACTIVE", 1, 0)


def port(kind="rxe-7.3", device="rxe0", **changes):
    names = {
        "rxe-7.3": {"hw_counters": [*RXE.values(), *RXE_EVENTS], "counters": [*PMA.values()]},
        "rxe-6.12": {"hw_counters": [*RXE_PACKETS.values(), *RXE_EVENTS]},
        "mlx5": {
            "hw_counters": ["out_of_sequence", "local_ack_timeout_err", "roce_adp_retrans"],
            "counters": [*PMA.values(), "symbol_error"],
        },
        "bnxt_re": {"hw_counters": [*BNXT.values(), "to_retransmits"]},
        "erdma": {"hw_counters": [*ERDMA.values(), "tx_pps_limit_drop_cnt", "rx_pps_limit_drop_cnt"]},
    }[kind]
    fields = {
        "identity": {
            "driver": {"mlx5": "mlx5_core", "erdma": "erdma", "bnxt_re": "bnxt_en"}.get(kind),
            "node_type": "CA",
        },
        "link": up(),
        "link_layer": "Ethernet",
        "active_mtu": 4096,
        "gids": {"4": Gid("0000:0000:0000:0000:0000:ffff:c000:0201", 1), "6": Gid("2001:0db8:0:0:0:0:0:1", 2)},
        "counters": {
            folder: Folder({name: 0 if name == "symbol_error" else START for name in found})
            for folder, found in names.items()
        },
    }
    return PortSurvey(device, 1, **{**fields, **changes})


def on_subnet(number):
    return {"gids": {"4": Gid(f"0000:0000:0000:0000:0000:ffff:0a00:{number:02x}01", 1, subnet=f"10.0.{number}.0/24")}}


def reading(survey, growth, at):
    """`growth` names hw_counters plainly, and other counters with their folder."""
    folders = {name: Folder() for name in survey.counters}
    for key, delta in growth.items():
        folder, _, name = key.rpartition("/")
        folder = folder or "hw_counters"
        folders[folder].values[name] = survey.counters[folder].values.get(name, START) + delta
    return Reading(folders, at)


def run_of(ports, plan=None):
    """A run of no jobs. `ports` gives each host's port, or a list of them."""
    hosts = {host: HostEvidence("7.3", ports=p if isinstance(p, list) else [p]) for host, p in ports.items()}
    return Run(
        id="test",
        started="2026-01-01T00:00:00+00:00",
        finished="2026-01-01T00:01:00+00:00",
        plan=plan or {},
        hosts=hosts,
    )


def add_transfer(run, source, destination, growth=None, ends=({}, {}), **fields):
    """Add a transfer that went as predicted, but for the counters in `growth` and the record fields in `ends`."""
    fields = {"transport": "rc", "op": "send", "size": 4096, "count": 10, "mtu": 1024, "ip": 4, **fields}
    surveys = [run.hosts[host].ports[0] for host in (source, destination)]
    ids = [PortId(host, survey.device, 1) for host, survey in zip((source, destination), surveys, strict=True)]
    job = TransferJob(id=len(run.jobs), ends=ids, **fields)
    run.jobs.append(job)
    predicted = predict(job.transport, job.op, job.size, job.count, job.mtu, job.ip)
    flows = [(predicted.requester, predicted.responder), (predicted.responder, predicted.requester)]
    data_end = 0 if job.op in ("read", "fetch_add", "cmp_swap") else 1
    records = []
    for end, (host, survey) in enumerate(zip((source, destination), surveys, strict=True)):
        moved = _as_counted(survey, *flows[end]) | (growth or {}).get(host, {})
        seen = {"completed": job.count, "verified": job.count * (end == data_end), **ends[end]}
        records.append(Record(job.id, end, up(), [reading(survey, {}, 0.0), reading(survey, moved, 1.0)], **seen))
        run.hosts[host].records.append(records[-1])
    return records


def _as_counted(survey, sent, received):
    figures = {
        "tx_packets": sent.packets,
        "tx_bytes": sent.bytes,
        "rx_packets": received.packets,
        "rx_bytes": received.bytes,
    }
    if survey.identity["driver"] == "mlx5_core":
        # Its bytes are the IP datagram and the Ethernet header; on InfiniBand, 24 where IPv4 has 44.
        extra = 24 - 44 if survey.link_layer == "InfiniBand" else 14
        figures["tx_bytes"] += extra * sent.packets
        figures["rx_bytes"] += extra * received.packets
        return {f"counters/{PMA[name]}": value // (4 if "bytes" in name else 1) for name, value in figures.items()}
    names = {"erdma": ERDMA, "bnxt_en": BNXT}.get(survey.identity["driver"], RXE)
    present = survey.counters["hw_counters"].values
    return {names[figure]: value for figure, value in figures.items() if names[figure] in present}


def worst(run):
    return judge(run).results[0]
