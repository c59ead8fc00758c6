"""The umad route against ibsim's simulated InfiniBand fabric, with perfquery as the judge."""

import json
import os
import re
import shutil
import subprocess
import sys
import uuid

import pytest

from tests.lab.support import wait_until

pytestmark = pytest.mark.skipif(not shutil.which("ibsim-run"), reason="needs ibsim-utils and infiniband-diags")

FABRIC = """\
Hca\t2 "Hca1"
[1]\t"Switch1"[1]

Switch\t8 "Switch1"
[1]\t"Hca1"[1]
[4]\t"Hca2"[1]

Hca\t2 "Hca2"
[1]\t"Switch1"[4]
"""
OWN_LID, SWITCH_LID, FAR_LID = 5, 9, 12

#: In place of a subnet manager: fill in the switch's forwarding table, by a directed route.
PROGRAM_SWITCH = f"""
import ctypes, struct
libibmad = ctypes.CDLL("libibmad.so.5")
libibmad.mad_rpc_open_port.restype = libibmad.smp_set_via.restype = ctypes.c_void_p
port = ctypes.c_void_p(libibmad.mad_rpc_open_port(None, 0, (ctypes.c_int * 2)(0x01, 0x81), 2))
one_hop = ctypes.create_string_buffer(struct.pack("ii2B", 0, 1, 0, 1), 256)
switch_info = struct.pack(">6xH", 63)
table = bytes({{{OWN_LID}: 1, {SWITCH_LID}: 0, {FAR_LID}: 4}}.get(lid, 255) for lid in range(64))
for attribute, data in (0x12, switch_info), (0x19, table):
    assert libibmad.smp_set_via(ctypes.create_string_buffer(data, 64), one_hop, attribute, 0, 20000, port)
"""

#: perfquery's name, ours, a value that no other field has, and the largest value.
ERRORS = [
    ("SymbolErrorCounter", "symbol_error", 0x1234, 0xFFFF),
    ("LinkErrorRecoveryCounter", "link_error_recovery", 21, 0xFF),
    ("LinkDownedCounter", "link_downed", 22, 0xFF),
    ("PortRcvErrors", "port_rcv_errors", 2300, 0xFFFF),
    ("PortRcvRemotePhysicalErrors", "port_rcv_remote_physical_errors", 2400, 0xFFFF),
    ("PortRcvSwitchRelayErrors", "port_rcv_switch_relay_errors", 2500, 0xFFFF),
    ("PortXmitDiscards", "port_xmit_discards", 2600, 0xFFFF),
    ("PortXmitConstraintErrors", "port_xmit_constraint_errors", 27, 0xFF),
    ("PortRcvConstraintErrors", "port_rcv_constraint_errors", 28, 0xFF),
    ("LocalLinkIntegrityErrors", "local_link_integrity_errors", 3, 0xF),
    ("ExcessiveBufferOverrunErrors", "excessive_buffer_overrun_errors", 12, 0xF),
    ("VL15Dropped", "VL15_dropped", 3100, 0xFFFF),
    ("PortXmitWait", "port_xmit_wait", 0x89ABCDEF, 0xFFFFFFFF),
]
TRAFFIC = {
    "PortXmitData": "port_xmit_data",
    "PortRcvData": "port_rcv_data",
    "PortXmitPkts": "port_xmit_packets",
    "PortRcvPkts": "port_rcv_packets",
}
EXTENDED = {
    **TRAFFIC,
    "PortUnicastXmitPkts": "unicast_xmit_packets",
    "PortUnicastRcvPkts": "unicast_rcv_packets",
    "PortMulticastXmitPkts": "multicast_xmit_packets",
    "PortMulticastRcvPkts": "multicast_rcv_packets",
}
#: QP1Dropped is left out: ibsim cannot set it, and perfquery prints the value of VL15Dropped under that name.
NARROW = {**{theirs: ours for theirs, ours, *_ in ERRORS}, **TRAFFIC}

CLIENT = """
import json, sys
from ansible_collections.rdmacheck.fabric.plugins.module_utils.pma.client import PmaClient
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.interface import Address
attribute, lid, port, route = json.loads(sys.argv[1])
with PmaClient("ibsim0", 1, route, timeout=20, retries=1) as client:
    print(json.dumps(client.get(attribute, Address(None, lid=lid) if lid else None, port)))
"""


class Simulator:
    def __init__(self, directory):
        (directory / "fabric").write_text(FABRIC)
        self.log = directory / "log"
        self.options = {
            "cwd": directory,
            "env": {**os.environ, "IBSIM_SOCKNAME": uuid.uuid4().hex[:12], "SIM_HOST": "Hca1"},
            "text": True,
        }
        with self.log.open("w") as log:
            command = ["stdbuf", "-o0", "ibsim", "-s", "fabric"]
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, **self.options)

    def console(self, *commands):
        """The simulator reads one line each time it wakes, so wait for its prompt before each."""
        wait_until(self._prompts, "the simulator to start")
        for command in commands:
            before = self._prompts()
            print(command, file=self.process.stdin, flush=True)
            wait_until(lambda before=before: self._prompts() > before, command)

    def _prompts(self):
        return self.log.read_text().count("sim>")

    def run(self, *command):
        done = subprocess.run(["ibsim-run", *map(str, command)], capture_output=True, timeout=120, **self.options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, attribute, lid=None, port=1, route="auto"):
        return json.loads(self.run(sys.executable, "-c", CLIENT, json.dumps([attribute, lid, port, route])))

    def perfquery(self, names, *arguments):
        shown = dict(re.findall(r"^(\w+):\.+(\d+)$", self.run("perfquery", *arguments), re.MULTILINE))
        return {ours: int(shown[theirs]) for theirs, ours in names.items()}


@pytest.fixture(scope="module")
def simulator(tmp_path_factory):
    simulator = Simulator(tmp_path_factory.mktemp("ibsim"))
    with simulator.process:
        try:
            lids = {'"Hca1"[1]': OWN_LID, '"Switch1"[0]': SWITCH_LID, '"Hca2"[1]': FAR_LID}
            simulator.console(*(f"Baselid {port} {lid}" for port, lid in lids.items()))
            simulator.run(sys.executable, "-c", PROGRAM_SWITCH)
            for state in ("arm", "active"):
                for path, port in ("0", 1), ("0,1", 1), ("0,1", 4), ("0,1,4", 1):
                    simulator.run("ibportstate", "-D", path, port, state)
            yield simulator
        finally:
            simulator.process.kill()


def test_a_switch_port_gives_the_same_counters_as_perfquery(simulator):
    values = {theirs: value for theirs, _, value, _ in ERRORS} | dict(zip(TRAFFIC, range(70000, 70004), strict=True))
    simulator.console(*(f'PerformanceSet "Switch1"[4] PortCounters.{name}={value}' for name, value in values.items()))

    answer = simulator.get("port_counters", SWITCH_LID, 4)

    assert (answer["route"], answer["status"], answer["requests_sent"]) == ("umad", "ok", 1)
    assert answer["fields"] == {"qp1_dropped": 0} | simulator.perfquery(NARROW, SWITCH_LID, 4)
    assert answer["fields"] == {"qp1_dropped": 0} | {NARROW[name]: value for name, value in values.items()}
    assert answer["saturated"] == answer["defects"] == []


def test_saturated_counters_equal_perfquerys_and_are_named(simulator):
    values = {theirs: largest for theirs, _, _, largest in ERRORS} | dict.fromkeys(TRAFFIC, 2**32 - 1)
    values["PortRcvErrors"] -= 1
    simulator.console(*(f'PerformanceSet "Hca1"[1] PortCounters.{name}={value}' for name, value in values.items()))

    answer = simulator.get("port_counters", route="umad")

    assert answer["fields"] == {"qp1_dropped": 0} | simulator.perfquery(NARROW, OWN_LID, 1)
    assert set(answer["saturated"]) == {NARROW[name] for name in values} - {"port_rcv_errors"}


def test_extended_counters_equal_perfquerys(simulator):
    names = [name.replace("Multicast", "MultiCast") for name in EXTENDED]
    simulator.console(
        *(f'PerformanceSet "Switch1"[4] PortCountersExtended.{name}={2**40 + n}' for n, name in enumerate(names))
    )

    answer = simulator.get("port_counters_extended", SWITCH_LID, 4)

    assert answer["fields"] == simulator.perfquery(EXTENDED, "-x", SWITCH_LID, 4)
    # ibsim leaves one of the eight out of its answer.
    assert len(set(answer["fields"].values()) & set(range(2**40, 2**40 + 8))) >= 7


def test_class_port_info_gives_the_capability_mask_that_perfquery_prints(simulator):
    fields = simulator.get("class_port_info", OWN_LID)["fields"]

    assert f"CapMask: 0x{fields['capability_mask']:X}" in simulator.run("perfquery", OWN_LID, 1)
    assert fields["extended_width"] == 1


def test_an_adapter_beyond_the_switch_answers_for_itself(simulator):
    simulator.console('PerformanceSet "Hca2"[1] PortCounters.SymbolErrorCounter=77')

    ours = simulator.get("port_counters", FAR_LID)["fields"]

    assert ours["symbol_error"] == simulator.perfquery(NARROW, FAR_LID, 1)["symbol_error"] == 77


def test_a_lid_that_nobody_has_times_out_after_the_retries(simulator):
    answer = simulator.get("port_counters", 77)

    assert (answer["status"], answer["requests_sent"], answer["fields"]) == ("timeout", 2, {})


def test_a_port_that_the_switch_lacks_is_an_error(simulator):
    answer = simulator.get("port_counters", SWITCH_LID, 30)

    assert (answer["status"], answer["fields"]) == ("error", {})
    assert "check the port number" in answer["reason"]
