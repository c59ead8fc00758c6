"""Pasted output of each tool, by itself and mixed, and whose it is. The texts follow the tools' formats."""

import json
import re

import pytest
from msgspec.structs import replace

from rdmacheck.audit import audit, load_snapshot, parse_policy, save_snapshot
from rdmacheck.audit.sources.hosts import Collection, snapshot_here
from rdmacheck.audit.sources.pasted import parse_pasted
from rdmacheck.catalogue.perfquery_names import ERROR_NAMES
from rdmacheck.errors import InputError
from rdmacheck.results import overall
from tests.unit.audit.support import card_files, findings, fleet, host, write_tree
from tests.unit.audit.test_inputs import perfquery

CLEAN, STUCK = perfquery(), perfquery(SymbolErrorCounter=65535)
STATISTIC = "link mlx5_0/1 rx_write_requests 9 out_of_buffer 0 packet_seq_err 0 roce_adp_retrans 0\n"
SUMMARY = """
## Summary: 4 nodes checked, {0} bad nodes found
##          12 ports checked, {0} ports have errors beyond threshold
## Thresholds:
## Suppressed:
"""
LINKS = """CA: gpu1 mlx5_0:
      0x0000000000000011      5    1[  ] ==( 2X       53.125 Gbps Active/  LinkUp)==>       1    1[  ] "leaf" ( )
Switch: 0x0000000000000001 leaf:
           1    1[  ] ==( 2X       53.125 Gbps Active/  LinkUp)==>       5    1[  ] "gpu1 mlx5_0" ( )
           1    2[  ] ==(                Down/ Polling)==>             [  ] "" ( )
"""
ETHTOOL = """NIC statistics:
     rx_packets: 5
     rx_dropped: 12
     rx_vport_rdma_unicast_bytes: 900
     rx_crc_errors_phy: 0
     link_down_events_phy: 1
     rx_corrected_bits_phy: 8812
     rx_err_lane_0_phy: 8812
     rx_prio3_pause: 3988
"""
MLXLINK = """Operational Info
----------------
State                           : Active
Physical state                  : LinkUp
Speed                           : IB-NDR
Width                           : 4x

Troubleshooting Info
--------------------
Status Opcode                   : 0
Recommendation                  : No issue was observed.

Physical Counters and BER Info
------------------------------
Effective Physical Errors       : 0
Effective Physical BER          : 15E-255
Raw Physical Errors Per Lane    : 3183333,242074,5,9
Raw Physical BER                : 1E-8
Link Down Counter               : 1
"""
PCIE = """PCIe Operational (Enabled) Info
-------------------------------
Link Speed Active (Enabled)     : 16G-Gen 4 (16G-Gen 4)
Link Width Active (Enabled)     : 4X (16X)
"""
PORT = "/sys/class/infiniband/mlx5_0/ports/1"


def ibstat(name="mlx5_0", state="Active", rate=200, lid=5, layer="InfiniBand"):
    return (
        f"CA '{name}'\n\tCA type: MT4123\n\tNumber of ports: 1\n\tPort 1:\n\t\tState: {state}\n"
        f"\t\tPhysical state: LinkUp\n\t\tRate: {rate}\n\t\tBase lid: {lid}\n\t\tLink layer: {layer}\n"
    )


def listing(row, **values):
    counters = dict.fromkeys(ERROR_NAMES.values(), 0) | values
    return "".join(row.format(name=name, value=value) + "\n" for name, value in counters.items())


def labelled(label, text):
    return "".join(f"{label}{line}\n" for line in text.splitlines())


def judged(text, baseline=None):
    return audit(parse_pasted(text, "paste"), baseline and parse_pasted(baseline, "baseline"))


def problems(text, baseline=None):
    """Each as `verdict cause place`."""
    results = (result for result in judged(text, baseline) if result.verdict.is_problem)
    return {f"{result.verdict} {result.cause} {result.message.partition(': ')[0]}" for result in results}


HEALTHY = {
    "ibstat and perfquery, joined by LID": CLEAN + ibstat(),
    "joined by -C on RoCE": f"$ ibstat\n{ibstat(lid=0, layer='Ethernet')}$ perfquery -C mlx5_0\n{perfquery(lid=0)}",
    "rdma link and ethtool": f"link mlx5_0/1 state ACTIVE physical_state LINK_UP netdev ens1\n"
    f"# ethtool -S ens1\n{ETHTOOL}",
    "ibstat and the only card's ethtool": ibstat(rate=25, layer="Ethernet") + ETHTOOL,
    "ibdev2netdev with IPoIB down": "mlx5_0 port 1 ==> ib0 (Down)\n" + STATISTIC,
    "mlxlink": MLXLINK,
    "a clean ibqueryerrors": SUMMARY.format(0),
    "iblinkinfo and ibqueryerrors": LINKS + SUMMARY.format(0),
    "only congestion": 'Errors for 0x1 "leaf"\n GUID 0x1 port 3: [PortXmitWait == 77]\n' + SUMMARY.format(1),
    "a loop over files": "$ for f in counters/*; do echo $(basename $f) $(cat $f); done\n" + listing("{name} {value}"),
    "grep in the folder": listing("{name}:{value}"),
    "a retry that succeeded": "ibwarn: [7] _do_madrpc: recv failed: Connection timed out\n" + CLEAN,
    "two samples in which only traffic moved": CLEAN + perfquery(PortXmitData=900),
    "data by service level": CLEAN + "# PortXmitDataSL counters: Lid 5 port 1\nXmtDataSL0:......88\n",
    "remarks": f"The link went down 3 times, and 2 jobs fail.\n{STATISTIC}Any ideas? 5 nodes are slow.\n-- \nSam\n",
    "a remark within the output": CLEAN.replace("LinkDowned", "# nothing so far\nLinkDowned"),
    "a login": f"Last login: Mon Mar  3 09:12:01 from 10.0.0.4\n$ uname -r\n6.8.0-45\n$ nproc\n64\n{CLEAN}logout\n",
    "a signature": f"{STATISTIC}As you see, out_of_buffer 0 all over.\n\nSam\n+1 555 0100\n",
    "a shell's warning": f"bash: warning: setlocale: cannot change locale: No such file or directory\n{STATISTIC}",
    "lsmod": f"{CLEAN}$ lsmod\nnet_failover   24576  1 virtio_net\n",
    "smpquery": f"{CLEAN}# Port info: Lid 5 port 1\nLinkWidthEnabled:...1X or 4X\nLinkDownDefState:...Polling\n",
    "other rdma commands": f"$ rdma dev\n0: mlx5_0: node_type ca fw 28.41.1000\n$ rdma statistic\n{STATISTIC}",
    "one Ethernet lane in mlxlink": MLXLINK.replace("4x", "1x").replace("IB-NDR", "25GbE"),
    "the widths of a cable": MLXLINK + "IB Cable Width                  : 1x,2x,4x\n",
    "mlxlink without its padding": re.sub(" +:", ":", MLXLINK),
    "ethtool -i with no prompt": ETHTOOL + "driver: mlx5_core\nfirmware-version: 22.39.1002 (MT_0000000359)\n",
    "numbered titles": f"=== Test1 ===\n{CLEAN}=== Test2 ===\n",
    "a numbered list": f"{CLEAN}## 2.\n=== 100G ===\n=== roce_rail0 ===\n",
    "ls on another host": f"[root@n1 ~]# ls /sys/class/infiniband\nmlx5_0\n[root@n2 ~]# perfquery\n{CLEAN}",
    # Only the standard counters are there, and they are judged whatever the driver.
    "a listing of an unknown driver": listing("/sys/class/infiniband/hca0/ports/1/counters/{name}:{value}"),
    "ssh's chatter": labelled(
        "n1: ", "Warning: Permanently added 'n1' (ED25519) to the list of known hosts.\n" + CLEAN
    ),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_paste_passes(name):
    assert (problems(HEALTHY[name]), overall(judged(HEALTHY[name]))) == (set(), "pass")


@pytest.mark.parametrize("name", HEALTHY)
def test_no_error_counter_of_a_healthy_paste_is_dropped(name):
    text = HEALTHY[name]
    zeros = list(re.finditer(r"(?i)(?:err|downed|discards|dropped|buffer)\w*[ .:]+(0)\b", text))
    verdicts = {overall(judged(f"{text[: zero.start(1)]}77{text[zero.end(1) :]}")) for zero in zeros}
    assert "pass" not in verdicts


FAULTY = {
    "one lane in ibstat": (ibstat(rate=25) + CLEAN, "warn link-narrow localhost mlx5_0/1"),
    "one lane in ibv_devinfo -v": (
        "hca_id:\tmlx5_0\n\tport:\t1\n\tstate:\tPORT_ACTIVE (4)\n\tport_lid:\t5\n\tlink_layer:\tInfiniBand\n"
        "\tactive_width:\t1X (1)\n\tactive_speed:\t50.0 Gbps (64)\n" + CLEAN,
        "warn link-narrow localhost mlx5_0/1",
    ),
    "rdma link": (STATISTIC + "link mlx5_1/1 state DOWN physical_state DISABLED", "warn inactive localhost mlx5_1/1"),
    "rdma -jp link": (
        STATISTIC + json.dumps([{"ifname": "mlx5_1", "port": 1, "state": "DOWN"}], indent=2),
        "warn inactive localhost mlx5_1/1",
    ),
    "grep of ibstat": (f"{CLEAN}$ ibstat mlx5_3 | grep State\n  State: Down\n", "warn inactive localhost mlx5_3/1"),
    "a remark in the middle of a row": (
        STATISTIC.replace("buffer 0", "buffer 0 <-- fine").replace("err 0", "err **1.204**"),
        "warn old-errors localhost mlx5_0/1",
    ),
    "a detail": (
        CLEAN + "# PortRcvErrorDetails counters: Lid 5 port 1\nPortMalformedPktErrors:...4\n",
        "warn old-errors localhost lid5/1",
    ),
    "bnxt_en": (
        "$ ethtool -S eth2\nNIC statistics:\n [0]: rx_ucast_packets: 5\n rx_fcs_err_frames: 90\n",
        "warn old-errors localhost eth2/1",
    ),
    "grep of ice": ("$ ethtool -S eth2 | grep crc\n rx_crc_errors.nic: 90\n", "warn old-errors localhost eth2/1"),
    "an error that the catalogue lacks": (ETHTOOL + " tx_errors_phy: 4\n", "warn unknown-counter localhost unnamed/1"),
    "a loop over interfaces": (
        f"== ens1 ==\n{ETHTOOL}== ens2 ==\n{ETHTOOL.replace('events_phy: 1', 'events_phy: 40')}",
        "warn old-errors localhost ens2/1",
    ),
    "mlxlink's complaint": (
        MLXLINK.replace("No issue was observed.", "Bad signal integrity"),
        "warn bad-signal localhost unnamed/1",
    ),
    "mlxlink's BER": (MLXLINK.replace("15E-255", "4E-9"), "warn bad-signal localhost unnamed/1"),
    "a dim lane": (
        f"# mlxlink -d mlx5_4 -m -c\n{MLXLINK}Rx Power Current [dBm]   : 1.1,0.9,-14.6,1.0 [-10..4]\n",
        "warn bad-signal localhost mlx5_4/1",
    ),
    "mlxlink's PCIe": (f"# mlxlink -d mlx5_4 --port_type PCIE\n{PCIE}", "warn pcie-narrow localhost mlx5_4"),
    "a slow link": (
        LINKS.replace('"leaf" ( )', '"leaf" ( Could be 106.25 Gbps)') + SUMMARY.format(0),
        "warn link-narrow gpu1 mlx5_0/1",
    ),
    "iblinkinfo -l": (
        '0x0000000000000011 "   gpu1 HCA-1"      5    1[  ] ==( 4X  10.0 Gbps Initialize/  LinkUp)==>'
        '  0x0000000000000001      1    1[  ] "leaf" ( )\n',
        "warn inactive gpu1 HCA-1/1",
    ),
    "an adapter with the factory's name": (
        'Errors for "MT4123 ConnectX6 Mellanox Technologies"\n GUID 0x2a port 1: [LinkDowned == 255]\n',
        "fail saturated MT4123 ConnectX6 Mellanox Technologies 0x2a port/1",
    ),
    "whole paths": (listing(PORT + "/counters/{name}:{value}", link_downed=255), "fail saturated localhost mlx5_0/1"),
    "cat": (f"{STATISTIC}$ cat {PORT}/hw_counters/out_of_sequence\n88\n", "warn old-errors localhost mlx5_0/1"),
    "more": (
        listing("::::::::::::::\ncounters/{name}\n::::::::::::::\n{value}", symbol_error=3),
        "warn old-errors localhost unnamed/1",
    ),
    "a listed state": (f"{STATISTIC}{PORT}/state:1: DOWN\n", "warn inactive localhost mlx5_0/1"),
    "a listed PCIe link": (
        "$ cd /sys/class/infiniband/mlx5_0/device\n$ grep . *_link_*\ncurrent_link_speed:2.5 GT/s PCIe\n"
        "current_link_width:16\nmax_link_speed:16.0 GT/s PCIe\nmax_link_width:16\n",
        "warn pcie-narrow localhost mlx5_0",
    ),
    "a file that cannot be read": (
        listing("counters/{name}:{value}") + "grep: counters/port_rcv_discards: Invalid argument\n",
        "unknown unreadable localhost unnamed/1",
    ),
    "a part of the files": (f"{PORT}/counters/symbol_error:0\n", "unknown unreadable localhost mlx5_0/1"),
    "metrics from Prometheus": (
        'node_infiniband_packet_sequence_errors_total{device="mlx5_0",instance="gpu7:9100",port="1"} 4 1700000000000\n',
        "warn old-errors gpu7 mlx5_0/1",
    ),
    "a remark that quotes the output": (
        perfquery(SymbolErrorCounter=12) + "As you can see, symbol_error is 12.\n",
        "warn old-errors localhost lid5/1",
    ),
    "a remark on another host": (
        labelled("n1: ", CLEAN) + "here is the bad one, with SymbolErrorCounter at 65535\n" + labelled("n2: ", STUCK),
        "fail saturated n2 lid5/1",
    ),
    "a new field of perfquery": (CLEAN + "PortNewThing:.....4\n", "warn unknown-counter localhost lid5/1"),
    "a new name on the next line": (STATISTIC + "  retransmits 3\n", "warn unknown-counter localhost mlx5_0/1"),
    "a new name with spaces": (STATISTIC + "  Some new errors 3\n", "warn unknown-counter localhost mlx5_0/1"),
    "a failed query with no prompt": (
        "ibwarn: [1] mad_rpc: _do_madrpc failed; dport (Lid 9)\nperfquery: iberror: failed: classportinfo query\n",
        "unknown unreadable localhost lid9",
    ),
    "errors only in a switch's sum": (
        'Errors for 0x1 "leaf"\n GUID 0x1 port ALL: [SymbolErrorCounter == 9] [PortXmitWait == 7]\n'
        " GUID 0x1 port 3: [PortXmitWait == 7]\n" + SUMMARY.format(1),
        "warn old-errors leaf port/255",
    ),
    "one lane and no link layer": (
        listing(PORT + "/counters/{name}:{value}") + f"{PORT}/rate:25 Gb/sec (1X EDR)\n{PORT}/lid:0x5\n",
        "warn link-narrow localhost mlx5_0/1",
    ),
    "two lanes of EDR": (
        f"{ibstat(rate=50)}{CLEAN}{PORT}/rate:50 Gb/sec (2X EDR)\n",
        "warn link-narrow localhost mlx5_0/1",
    ),
    "one lane in mlxlink": (MLXLINK.replace("4x", "1x"), "warn link-narrow localhost unnamed/1"),
    "a BER as a fraction": (MLXLINK.replace("15E-255", "0.0001"), "warn bad-signal localhost unnamed/1"),
    "ionic's discards": (ETHTOOL + " hw_rx_dropped: 90\n", "warn old-errors localhost unnamed/1"),
    "a ring's discards": (ETHTOOL + " [0]: rx_discards: 90\n", "warn unknown-counter localhost unnamed/1"),
    "FEC on ice": (
        "$ ethtool -I --show-fec eth2\nStatistics:\n  corrected_blocks: 99\n  uncorrectable_blocks: 512\n",
        "warn old-errors localhost eth2/1",
    ),
    "states alone": (ibstat(), "unknown no-error-counters localhost mlx5_0/1"),
}


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_named_and_nothing_else(name):
    text, expected = FAULTY[name]
    assert problems(text) == {expected}


RULE = "-" * 16
TWO_HOSTS = {
    "pdsh": labelled("n1: ", CLEAN) + labelled("n2: ", STUCK),
    "dshbak": f"{RULE}\nn1\n{RULE}\n{CLEAN}{RULE}\nn2\n{RULE}\n{STUCK}",
    "ansible": f"n1 | CHANGED | rc=0 >>\n{CLEAN}n2 | CHANGED | rc=0 >>\n{STUCK}",
    "pssh": f"[1] 10:00:01 [SUCCESS] n1\n{CLEAN}[2] 10:00:01 [SUCCESS] n2\n{STUCK}",
    "prompts": f"[root@n1 ~]# perfquery\n{CLEAN}me@n2:/tmp$ sudo perfquery\n{STUCK}me@n2:/tmp$ \n",
    "ssh": f"me@admin:~$ ssh n1 perfquery\n{CLEAN}me@admin:~$ ssh -p 22 root@n2 perfquery\n{STUCK}",
    "a loop": f"me@admin:~$ for h in n1 n2; do echo $h; ssh $h perfquery; done\nn1\n{CLEAN}n2\n{STUCK}",
    "headings": f"=== n1 ===\n{CLEAN}=== n2 ===\n{STUCK}",
    "grep over saved files": labelled("n1.txt:", CLEAN) + labelled("n2.txt:", STUCK),
    "typed names": f"n01:\n{CLEAN}n02:\n{STUCK}",
    "names in words": f"Output from n01:\n{CLEAN}Output from n02:\n{STUCK}",
    "head over saved files": f"==> n01.txt <==\n{CLEAN}==> n02.txt <==\n{STUCK}",
    "prompts with no user": f"[n1 ~]$ perfquery\n{CLEAN}n2:~ sam$ perfquery\n{STUCK}",
    "prompts of zsh": f"n1% perfquery\n{CLEAN}n2 ~ % perfquery\n{STUCK}",
    "srun": f"$ srun -w n1 perfquery\n{CLEAN}$ srun -w n2 perfquery\n{STUCK}",
    "brackets": labelled("[n1] ", CLEAN) + labelled("[n2] ", STUCK),
    "syslog": labelled("Mar  1 02:00:01 n1 check[7]: ", CLEAN) + labelled("Mar  1 02:00:01 n2 check[9]: ", STUCK),
}


@pytest.mark.parametrize("way", TWO_HOSTS)
def test_each_host_answers_for_its_own_output(way):
    first, second = ("n01", "n02") if "n01" in TWO_HOSTS[way] else ("n1", "n2")
    assert problems(TWO_HOSTS[way]) == {f"fail saturated {second} lid5/1"}
    assert {result.host for result in judged(TWO_HOSTS[way])} == {first, second}


@pytest.mark.parametrize(
    ("first", "second"), [("castor", "pollux"), ("10.0.0.1", "10.0.0.2"), ("gpu_01", "gpu_02"), ("DGX-A", "DGX-B")]
)
def test_a_host_is_known_however_it_is_named(first, second):
    assert problems(f"{labelled(f'{first}: ', CLEAN)}{second}: Bus error\n") == {f"unknown unreadable {second}"}
    merged = f"{RULE}\nn1\n{RULE}\n{CLEAN}{second}: bash: perfquery: command not found\n"
    assert problems(merged) == {f"unknown unreadable {second}"}
    loop = f"$ for h in {first} {second}; do echo $h; ssh $h perfquery; done\n{first}\n{CLEAN}{second}\n{STUCK}"
    assert problems(loop) == {f"fail saturated {second} lid5/1"}


@pytest.mark.parametrize(
    "lines",
    [
        "host  SymbolErrorCounter  LinkDowned\nn1  0  0\nn2  65535  0",
        "LnkCap: Port #0, Speed 16GT/s, Width x16\nLnkSta: Speed 16GT/s, Width x4",
        f"{PORT}/../../device/current_link_width:4\n{PORT}/../../device/max_link_width:16",
    ],
)
def test_a_fault_that_takes_several_lines_to_see_is_unknown(lines):
    assert "unknown not-understood localhost" in problems(f"{CLEAN}{lines}\n")


def test_an_empty_list_of_devices_is_an_answer():
    assert findings(judged("[]")) == findings(audit(fleet(localhost=replace(host(), devices={}))))


def test_a_host_is_not_blamed_for_a_lid_that_it_asked_about():
    assert problems(f"[root@admin ~]# perfquery 5 1\n{STUCK}") == {"fail saturated localhost lid5/1"}
    assert problems(f"[root@n1 ~]# ibstat\n{ibstat()}[root@n1 ~]# perfquery 5 1\n{STUCK}") == {
        "fail saturated n1 mlx5_0/1"
    }


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        (
            "n2: ssh: connect to host n2 port 22: No route to host\npdsh@admin: n2: ssh exited with exit code 255",
            "host-down",
        ),
        ("n2: root@n2: Permission denied (publickey).", "undetermined"),
        ("clush: n2: command timeout", "host-down"),
        ("n2: sudo: a password is required", "unreadable"),
        ("n2: Bus error", "unreadable"),
        ("", "unreadable"),
    ],
)
def test_a_host_without_an_answer_is_unknown_by_name(said, cause):
    assert problems(f"$ pdsh -w n[1-2] perfquery\n{said}\n" + labelled("n1: ", CLEAN)) == {f"unknown {cause} n2"}


@pytest.mark.parametrize(
    "line",
    [
        "[ 8812.004471] mlx5_core 0000:3b:00.0 ens1: Link down",
        "LnkSta: Speed 8GT/s (downgraded), Width x16",
        "LinkWidthActive:.................1X",
        "MII Status: down",
        "| symbol_error | 65535 |",
        "#warn: counter SymbolErrors = 13151 (threshold 10) lid 193 port 4",
        "PortRcvErrors:...................1.2K",
        "PortRcvErrors:...................0 -> 512",
        "PortRcvErrors:...................7",
        "PortRcvErrors:",
        "link mlx5_0/1 out_of_buffer -3",
        "link mlx5_0/1 packet_seq_err [912] out_of_buffer 0",
        "65535 symbol_error",
        "link mlx5_0/1 out_of_buffer 0 packet_seq",
        "link mlx5_0/1 cntn 4 qp-type RC packet_seq_err 9",
        '[{"ifname": "mlx5_0", "port": 1, "packet_seq_err": 1',
        'node_infiniband_symbol_error_total{device="mlx5_0",port="1"} NaN',
        "GUID 0x1 port 3: [PortRcvErrors == 7",
        "##          2 PMA query failures",
        "As you can see, symbol_error is 12 on the other node.",
        "RX errors 4812  dropped 0  overruns 0  frame 4812",
        "query_smp.c:197; mad (DR path slid 0; dlid 0; 0,1,5 Attr 0x11:0) bad status 0x1c",
        'Errors for "n9 mlx5_0"',
        "NIC statistics:",
        "/sys/class/net/ens1/bonding_slave/mii_status:down",
        "/sys/class/infiniband/mlx5_0/device/aer_dev_fatal:DLP 2",
        'node_ethtool_received_crc_errors_phy{device="ens1"} 4812',
        'infiniband_switch_port_symbol_error_total{guid="0x1",port="1"} 65535',
        "-E- Failed to open device: mlx5_9",
    ],
)
def test_what_could_hold_a_fault_and_is_not_understood_is_unknown_with_its_line(line):
    (result,) = (result for result in judged(f"{CLEAN}{line}\n") if result.check == "input")
    assert (result.verdict, f"line {len(CLEAN.splitlines()) + 1}: " in result.message) == ("unknown", True)


def test_a_failure_is_not_laid_on_the_host_that_printed_before_it():
    paste = labelled("castor: ", CLEAN) + "pollux: perfquery: iberror: failed: smp query portinfo failed\n"
    assert problems(paste) == {"unknown unreadable pollux unnamed"}
    assert problems(f"[root@n1 ~]# perfquery\n{CLEAN}[root@n2 ~]# ibstat\n[root@n2 ~]#") == {"unknown unreadable n2"}


def test_an_error_in_another_language_leaves_its_host_unknown():
    paste = f"me@n1:~$ perfquery\n{CLEAN}me@n2:~$ perfquery\nperfquery: Befehl nicht gefunden.\n"
    assert problems(paste) == {"unknown unreadable n2"}


def test_a_paste_survives_storage(tmp_path):
    paste = parse_pasted(f"{LINKS}{SUMMARY.format(0)}$ dmesg\n[ 1.5] mlx5_core ens1: Link down\n", "paste")
    save_snapshot(paste, tmp_path / "saved.json")
    assert audit(load_snapshot(tmp_path / "saved.json")) == audit(paste)
    assert ("unknown", "not-understood") in findings(audit(paste))


def test_a_policy_does_not_fail_a_host_for_ports_that_were_not_asked_about():
    paste = parse_pasted(labelled("ib01: ", CLEAN), "paste")
    results = audit(paste, policy=parse_policy({"expect": {"ports": 8}}))
    assert {(each.verdict, each.host) for each in results if each.cause == "missing-ports"} == {("unknown", "ib01")}


def test_a_long_row_straight_after_a_prompt_is_read_whole():
    row = STATISTIC.replace("link mlx5_0/1", "link mlx5_0/1" + " rx_read_requests 1" * 40).replace("err 0", "err 4")
    assert problems(f"me@n1:~$ {row}") == {"warn old-errors n1 mlx5_0/1"}


def test_values_without_names_and_a_trimmed_list_are_unknown():
    assert problems(f"{STATISTIC}$ cat {PORT}/counters/*\n0\n255\n") == {"unknown not-understood localhost"}
    assert problems(CLEAN + SUMMARY.format(2)) == {"unknown not-understood the fabric"}


def test_two_pastes_are_compared():
    assert problems(ibstat(state="Down") + CLEAN, ibstat() + CLEAN) == {"fail link-down localhost mlx5_0/1"}
    assert problems(ibstat() + CLEAN, ibstat() + ibstat("mlx5_1", lid=6) + CLEAN) == {"fail vanished localhost mlx5_1"}
    assert problems(CLEAN, CLEAN + perfquery(lid=6)) == {"warn not-audited localhost lid6"}


def test_a_prompts_short_name_finds_its_host_in_a_snapshot():
    paste = parse_pasted(f"[root@n1 ~]# perfquery -C mlx5_0\n{perfquery(LinkDownedCounter=1)}", "paste")
    assert ("fail", "link-flap") in findings(audit(paste, fleet(**{"n1.example.org": host()})))


def test_a_paste_for_too_many_hosts_is_refused():
    with pytest.raises(InputError, match="above the limit of 500,000 lines"):
        parse_pasted(f"{RULE}\nn[1-90000]\n{RULE}\n{CLEAN}", "paste")


def test_a_bond_without_statistics_is_no_gap_in_a_sosreport(tmp_path):
    saved = {
        "rdma/rdma_link": "link mlx5_0/1 state ACTIVE physical_state LINK_UP netdev bond0",
        "rdma/rdma_statistic": STATISTIC,
        "networking/ethtool_-S_bond0": "no stats available",
    }
    write_tree(tmp_path / "sos_commands", saved)
    assert overall(audit(snapshot_here(Collection(), tmp_path))) == "pass"


@pytest.mark.parametrize("name", ["rx_fifo_errors", "rx_missed_errors", "rx_over_errors"])
def test_a_copied_tree_shows_its_interfaces_discards(name, tmp_path):
    files = card_files(ports__1__link_layer="Ethernet", device__net__ens1__dev_port=0)
    write_tree(tmp_path / "sys", files | {f"class/net/ens1/statistics/{name}": 90_000})
    (problem,) = (result for result in audit(snapshot_here(Collection(), tmp_path)) if result.verdict.is_problem)
    assert (problem.verdict, problem.details["values"]) == ("warn", {name: 90_000})


def test_a_sosreport_adds_its_rdma_interfaces_to_its_copy_of_sysfs(tmp_path):
    files = card_files(ports__1__link_layer="Ethernet", device__net__ens1__dev_port=0)
    saved = {
        "networking/ethtool_-S_ens1": "NIC statistics:\n rx_fcs_err_frames: 90",
        "networking/ethtool_-S_eno1": "NIC statistics:\n rx_crc_errors: 5",
        "networking/ethtool_-S_lo": "no stats available",
        "infiniband/perfquery_-C_mlx5_0_-P_1": "perfquery: iberror: failed: can't resolve self port",
    }
    write_tree(tmp_path / "sys", files | {"class/net/ens1/carrier_down_count": 1})
    write_tree(tmp_path / "sos_commands", saved)
    (problem,) = (result for result in audit(snapshot_here(Collection(), tmp_path)) if result.verdict.is_problem)
    assert (problem.device, problem.details["values"]) == ("mlx5_0", {"rx_fcs_err_frames": 90})
