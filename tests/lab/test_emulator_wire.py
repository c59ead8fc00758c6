"""What real daemons put on a real bridge, and what they take from it."""

import contextlib
import socket
import struct
import subprocess

import pytest

from rdmacheck.lab.emulator.core.packets import DETH, Route
from tests.lab.emulator_bed import Bed
from tests.unit.emulator import recordings
from tests.unit.emulator.fuzz import malformed
from tests.unit.emulator.traffic import GROUPS, GSI_QKEY, QKEY, Endpoint, Pair, moved, statuses


@pytest.fixture(scope="module")
def beds():
    with Bed(*["rxe-7.3"] * 3) as new, Bed(*["rxe-6.12"] * 3) as old:
        yield {"7.3": new, "6.12": old}


@pytest.fixture
def bed(beds):
    return beds["7.3"]


# Recovery from loss depends on timers, so the unit tests replay those workloads on a clock of their own.
@pytest.mark.parametrize(
    ("series", "workload"), recordings.workloads(lambda name: not name.startswith(("pysock", "loss")))
)
def test_counters_frames_and_completions_equal_the_kernels(beds, series, workload):
    recordings.replay(beds[series], workload)


@pytest.mark.parametrize(("series", "workload"), recordings.workloads(lambda name: name.startswith("loss_uc_once")))
def test_an_input_rule_drops_packets_before_they_are_counted(beds, series, workload):
    rule = workload["params"]["nft_rule"].partition("4791 ")[2]
    with beds[series].nodes["n2"].firewall("input", rule):
        recordings.replay(beds[series], workload)


@pytest.mark.parametrize("ip", [4, 6])
def test_rc_recovers_from_packets_that_a_firewall_drops(bed, ip):
    source, target, _ = bed
    before = source.counters(), target.counters()
    with target.firewall("input", "numgen inc mod 100000 == 70 drop"):
        pair = Pair(source, target, size=300 << 10, ip=ip)
        assert statuses(pair.do("write")) == ["success"]
    assert pair.arrived()
    sent, received = moved(before[0], source.counters()), moved(before[1], target.counters())
    assert sent["sent_pkts"] - received["rcvd_pkts"] == received["out_of_seq_request"] == 1


def test_an_output_rule_gives_a_send_error(bed):
    source, target, _ = bed
    before = source.counters()
    with source.firewall("output", "drop"):
        assert statuses(Pair(source, target).do("write")) == ["wr_flush_err"]
    assert moved(before, source.counters()) == {"send_err": 1}


@pytest.mark.parametrize("ip", [4, 6])
def test_a_datagram_arrives_behind_its_real_ip_header(bed, ip):
    source, target, _ = bed
    pair = Pair(source, target, "ud", size=5, ip=ip)
    pair.expect()
    bed.take_frames()
    pair.do("send", destination=pair.destination._replace(address=pair.destination.address._replace(traffic_class=106)))
    target.counters()
    ((_, frame),) = bed.take_frames()
    assert pair.remote.buffer[:40] == (bytes(20) + frame[:20] if ip == 4 else frame[:40])
    assert frame[:2] == (b"\x45\x6a" if ip == 4 else b"\x66\xa0")


def test_the_icrc_is_checked_against_the_ipv4_id_on_the_wire(bed):
    source, target, _ = bed
    receiver = Endpoint(target)
    route = Route(socket.inet_aton(source.ipv4), socket.inet_aton(target.ipv4), receiver.queue_pair.number, 0xC123)
    datagram = route.encode(0x64, 0, DETH.pack(QKEY, 99) + b"hello")
    with source.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW) as raw:
        raw.sendto(datagram[:4] + b"\x00\x07" + datagram[6:], (target.ipv4, 0))
        raw.sendto(datagram, (target.ipv4, 0))
    Pair(source, target).do("write")
    assert [each.source_qpn for each in receiver.received()] == [99]


def write_pcap(path, frames):
    records = [struct.pack("<4I", 0, 0, len(frame), len(frame)) + frame for frame in frames]
    path.write_bytes(struct.pack("<I2H4I", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 16, 1) + b"".join(records))


def test_tshark_decodes_every_kind_of_frame_cleanly(bed, tmp_path):
    source, target, _ = bed
    bed.take_frames()
    kinds = {"rc": ["send", "send_imm", "write", "write_imm", "read"], "uc": ["send", "send_imm", "write", "write_imm"]}
    for ip in (4, 6):
        for transport, ops in {**kinds, "ud": ["send", "send_imm"]}.items():
            pair = Pair(source, target, transport, size=601, ip=ip, mtu=256)
            pair.local.buffer[:] = b"\xaa" * 601
            pair.expect(8)
            for op in ops:
                assert statuses(pair.do(op) + pair.do(op, length=99)) == ["success"] * 2
        for op in ("fetch_add", "cmp_swap"):
            Pair(source, target, size=8, ip=ip).do(op)
        Endpoint(source).send(GROUPS[ip], b"\xaa" * 64)
        # An attribute that is refused: 7.3's other replies have no header, and tshark flags the kernel's too.
        Endpoint(source, GSI_QKEY).ask_agent(target, 0x15, ip=ip)
    frames = [frame for _, frame in bed.take_ethernet_frames()]
    write_pcap(tmp_path / "frames.pcap", frames)
    fields = ["-e", "infiniband.bth.opcode", "-e", "_ws.malformed", "-e", "_ws.expert.message"]
    # RoCEv2 has no UDP checksum, on IPv6 either.
    options = ["-o", "ip.check_checksum:TRUE", "-o", "udp.ignore_ipv6_zero_checksum:TRUE"]
    tshark = ["tshark", "-n", "-r", tmp_path / "frames.pcap", *options, "-T", "fields", *fields]
    lines = subprocess.run(tshark, capture_output=True, text=True, check=True, timeout=120).stdout.splitlines()
    opcodes = [recordings.udp_part(frame[14:])[8] for frame in frames]
    assert [line.strip() for line in lines] == [str(opcode) for opcode in opcodes]
    assert set(opcodes) == {*range(0x15), *range(0x20, 0x2C), 0x64, 0x65}


def test_malformed_packets_do_not_stop_the_daemon(bed):
    source, target, _ = bed
    before = target.counters()
    with source.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW) as raw:
        for seed in range(100):
            with contextlib.closing(Pair(source, target, ("rc", "uc", "ud")[seed % 3], size=2048, mtu=256)) as pair:
                pair.expect(4)
                for datagram in malformed(seed, source, target, pair, 40):
                    raw.sendto(datagram, (target.ipv4, 0))
    with source.socket(socket.AF_INET6, socket.SOCK_DGRAM) as udp:
        for length in range(60):
            for port in (4791, 14791):
                udp.sendto((b"rcp1" + b"\xff" * 60)[:length], (target.ipv6, port))
    assert moved(before, target.counters())["rcvd_pkts"] > 500
    pair = Pair(source, target, ip=6)
    assert statuses(pair.do("write")) == ["success"]
    assert pair.arrived()
    assert (target.run_dir / "emulator.log").read_text() == ""
