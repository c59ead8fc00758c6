"""The recordings of real kernels, and their workloads played again on emulated devices."""

import contextlib
import json
import os
import re
import struct
from collections import Counter
from pathlib import Path

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.interface import COMPLETION_STATUSES
from tests.unit.emulator.traffic import GROUPS, GSI_QKEY, QKEY, Endpoint, Pair, moved

DATA = Path(__file__).parents[2] / "data" / "captures"
SERIES = ("7.3", "6.12")
ETHERNET_BYTES = 14
#: Driven by programs that use rdma_cm or umad, and not by verbs calls that could be played again.
NOT_VERBS = re.compile(r"rping|mckey|pma_(?!udqp|peer_v4_from_verbs)")


def workloads(keep):
    return [
        pytest.param(series, workload, id=f"{series}-{workload['name']}")
        for series in SERIES
        for workload in json.loads((DATA / f"linux-{series}.json").read_text())
        if not NOT_VERBS.match(workload["name"]) and keep(workload["name"])
    ]


def pcaps():
    full_set = os.environ.get("RDMACHECK_CAPTURES")
    return sorted(Path(full_set).glob("linux-*/pcap/*.pcap") if full_set else DATA.glob("pcap/*.pcap"))


def read_pcap(path):
    """The IP datagrams in a file."""
    data, offset, datagrams = path.read_bytes(), 24, []
    while offset < len(data):
        (length,) = struct.unpack_from("<I", data, offset + 8)
        datagrams.append(data[offset + 16 + ETHERNET_BYTES : offset + 16 + length])
        offset += 16 + length
    return datagrams


def recorded(series, name):
    return read_pcap(DATA / "pcap" / f"{series}-{name}.pcap")


def udp_part(datagram):
    return datagram[20 if datagram[0] >> 4 == 4 else 40 :]


def tally_frames(frames):
    return Counter((node, udp_part(datagram)[8], len(datagram) + ETHERNET_BYTES) for node, datagram in frames)


def assert_as_recorded(network, workload, play):
    """Call `play`, and hold every node's counters and frames against the kernel's."""
    before = {node.name: node.counters() for node in network}
    network.take_frames()
    play()
    assert {node.name: moved(before[node.name], node.counters()) for node in network} == workload["deltas"]
    frames = network.take_frames()
    wire = {(each["node"], each["opcode"], each["frame_len"]): each["count"] for each in workload["wire"]}
    assert tally_frames(frames) == {key: count for key, count in wire.items() if key[0] in network.nodes}
    return frames


def replay(network, workload):
    params = workload["params"]
    play = _multicast if "group" in params else _unicast if "transport" in params else _management
    return assert_as_recorded(network, workload, lambda: play(network.nodes, params, workload["result"]))


def _assert_completions(completions, expected):
    ours = Counter((COMPLETION_STATUSES.index(each.status), each.length, each.immediate or 0) for each in completions)
    assert ours == {(each["status"], each["byte_len"], each["imm"]): each["count"] for each in expected}


def _unicast(nodes, params, result):
    source, target, op, count = nodes[params["src"]], nodes[params["dst"]], params["op"], params["iters"]
    names = {"timeout": "timeout", "retry": "retry_count", "rnr": "rnr_retry"}
    options = {ours: params[theirs] for theirs, ours in names.items() if theirs in params}
    pair = Pair(source, target, params["transport"].lower(), params["size"], params["ip"], params["mtu"], **options)
    with contextlib.closing(pair):
        pair.expect(params["recvs_posted"])
        sent = pair.do(op, count) if params["burst"] else [pair.do(op)[0] for _ in range(count)]
        target.counters()
        _assert_completions(sent, result["send_wc"])
        _assert_completions(pair.receiver.poll(0), result["recv_wc"])
        if result["recv_wc"] or op in ("write", "read"):
            assert pair.arrived()


def _multicast(nodes, params, result):
    group = GROUPS[params["ip"]]
    with contextlib.ExitStack() as stack:
        endpoints = {}
        for name in dict.fromkeys(["n1.tx", *params["attached"]]):
            endpoints[name] = Endpoint(nodes[name.split(".")[0]], QKEY + (name in params["wrong_qkey"]))
            stack.callback(endpoints[name].queue_pair.close)
        for name in params["attached"]:
            endpoints[name].queue_pair.attach(group)
        for name in params["ip_group_joined_by_socket"]:
            stack.enter_context(nodes[name].joined(group))
        for _ in range(params["iters"]):
            endpoints["n1.tx"].send(group, bytes(params["size"]))
        assert {name: len(endpoints[name].received()) for name in result["received"]} == result["received"]


def _management(nodes, params, result):
    client = Endpoint(nodes[params["src"]], GSI_QKEY)
    with contextlib.closing(client.queue_pair):
        reply = client.ask_agent(
            nodes[params["dst"]], params.get("attribute", 0x12), params.get("method", 1), params["ip"]
        )
        assert [(each.length, each.source_qpn) for each in client.received()] == [(296, 1)]
        assert reply.hex().startswith(result.get("reply_header", ""))
