"""An audit's memory and work keep in step with the hosts, and what keeps them small changes no output."""

import gzip
import json
import subprocess
import sys

import msgspec
import pytest

from rdmacheck.audit import audit, load_snapshot, parse_policy, save_snapshot
from rdmacheck.audit.listing import Row
from rdmacheck.audit.listing.packed_rows import PackedRows
from rdmacheck.catalogue import Kind, drivers
from rdmacheck.errors import InputError
from rdmacheck.reports.indented_json import indented_pieces
from rdmacheck.support.files import read_bytes, unpacked
from tests.unit.audit.support import NOON, STANDARD, card, fleet, folder, host

#: At this, 10,000 hosts would take 1 GB.
MOST_BYTES_A_HOST = 100_000
#: A process of its own, so that no other test's leavings count. Loading the modules is left out, being slow to trace.
TRACED_AUDIT = """
import atexit, sys, tracemalloc
import rdmacheck.cli.audit, rdmacheck.reports.formats.table
from rdmacheck.cli.main import main
tracemalloc.start()
atexit.register(lambda: print(tracemalloc.get_traced_memory()[1], file=sys.stderr))
main()
"""


def busy_host(hours):
    """Eight ports with all of mlx5's counters, of which all but the errors move."""
    busy = 2**20 * (hours + 1)
    own = {name: 0 if each.kind is Kind.ERROR else busy for name, each in drivers()["mlx5"].counters.items()}
    common = {name: value * busy for name, value in STANDARD.items()}
    folders = {"counters": folder(**common), "hw_counters": folder(**own), "netlink": folder(**own)}
    return host({f"mlx5_{index}": card(folders=folders) for index in range(8)}, hours=hours)


def peak_of_audit(path, hosts):
    for hours in (0, 1):
        save_snapshot(fleet(**dict.fromkeys(map("gpu{}".format, range(hosts)), busy_host(hours))), path / f"{hours}")
    command = [sys.executable, "-c", TRACED_AUDIT, "audit", "1", "--baseline", "0", "--save", "0", "-o", "results.json"]
    done = subprocess.run(command, cwd=path, capture_output=True, text=True, timeout=300)
    assert done.stdout.endswith(f"PASS: {hosts * 16} pass\n"), done.stderr
    return int(done.stderr.splitlines()[-1])


def test_each_further_host_takes_little_memory(tmp_path):
    # From 32 hosts on, the JSON has more than one piece.
    fewer, more = peak_of_audit(tmp_path, 32), peak_of_audit(tmp_path, 56)
    assert (more - fewer) / 24 < MOST_BYTES_A_HOST


def steps_of_audit(racks):
    """Calls and resumed generators, for racks of three that each have a part of the policy."""
    devices = {"mlx5_0": card(folders={"counters": folder(symbol_error=0)})}
    snapshot = fleet(**{f"gpu{number}": host(devices, groups=[f"rack{number // 3}"]) for number in range(3 * racks)})
    policy = parse_policy({"groups": {f"rack{number}": {"same": "firmware"} for number in range(racks)}})
    steps = 0

    def count(*_):
        nonlocal steps
        steps += 1

    sys.setprofile(count)
    try:
        audit(snapshot, snapshot, policy, NOON)
    finally:
        sys.setprofile(None)
    return steps


def test_ten_times_the_racks_take_no_more_than_ten_times_the_steps():
    steps_of_audit(1)
    assert steps_of_audit(100) <= 10 * steps_of_audit(10)


def mixed_fleet(hours):
    hosts = {f"gpu{number}": host(hours=hours, groups=["gpu"]) for number in range(4)}
    hosts['odd "one"'] = host(card(firmware="1.0", symbol_error=50_000 * hours, port_rcv_data=2**70), hours=hours)
    return fleet(**hosts, down=host({}, error="no route"))


def test_a_read_only_snapshot_gives_the_same_results(tmp_path):
    now, before, policy = mixed_fleet(1), mixed_fleet(0), parse_policy({"same": ["symbol_error"]})
    save_snapshot(now, tmp_path / "now")
    save_snapshot(before, tmp_path / "before")
    loaded = [load_snapshot(tmp_path / name, read_only=True) for name in ("now", "before")]
    results = audit(*loaded, policy, NOON)
    assert results == audit(now, before, policy, NOON)
    assert {"growing", "not-same", "odd-firmware"} <= {result.cause for result in results}


@pytest.mark.parametrize("snapshot", [mixed_fleet(0), fleet()], ids=["mixed", "no-hosts"])
def test_a_read_only_snapshot_is_saved_whole(tmp_path, snapshot):
    (tmp_path / "first").write_bytes(msgspec.json.encode(snapshot))
    save_snapshot(load_snapshot(tmp_path / "first", read_only=True), tmp_path / "again.gz")
    assert gzip.decompress((tmp_path / "again.gz").read_bytes()) == msgspec.json.encode(snapshot) + b"\n"


@pytest.mark.parametrize("bad", [7, {}, {"devices": {"mlx5_0": {"ports": {"1": {"rate": "fast"}}}}}])
def test_a_read_only_snapshot_is_refused_in_the_same_words(tmp_path, bad):
    (tmp_path / "bad").write_text(json.dumps({"format": 1, "hosts": {"good": {"devices": {}}, "bad": bad}}))
    refusals = set()
    for read_only in (False, True):
        with pytest.raises(InputError, match=r"not a valid snapshot: .*\$\.hosts") as refusal:
            load_snapshot(tmp_path / "bad", read_only=read_only)
        refusals.add(str(refusal.value))
    assert len(refusals) == 1


@pytest.mark.parametrize("count", [0, 1, 500, 1001])
def test_json_in_pieces_is_what_python_would_write(count):
    items = [{"results": [], "message": "é\udc80" if number == 600 else '\n  "results": []'} for number in range(count)]
    document = {"before": {"results": []}, "results": [], "after": [1.5]}
    whole = json.dumps({**document, "results": items}, indent=2) + "\n"
    assert "".join(indented_pieces(document, "results", items)) == whole


def test_packed_rows_come_back_in_order_each_time():
    rows = [Row("gpu1", "mlx5_0", 1, "symbol_error", 2**65 + number, kind=Kind.ERROR) for number in range(10_001)]
    packed = PackedRows(rows)
    assert (len(packed), list(packed), list(packed)) == (10_001, rows, rows)


def test_a_file_is_read_whole_up_to_its_limit_and_refused_past_it(tmp_path):
    limit = 2 * 2**20
    (tmp_path / "full").write_bytes(bytes(limit))
    (tmp_path / "over").write_bytes(bytes(limit + 1))
    assert read_bytes(tmp_path / "full", limit) == unpacked(gzip.compress(bytes(limit)), limit, "full") == bytes(limit)
    with pytest.raises(InputError, match="larger than the limit of 2 MiB"):
        read_bytes(tmp_path / "over", limit)
    with pytest.raises(InputError, match="larger than the limit of 2 MiB"):
        unpacked(gzip.compress(bytes(limit + 1)), limit, "over")
