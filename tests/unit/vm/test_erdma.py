"""erdma-pci without a guest: the role's planning on hosts made of files, and what the checker makes of the card."""

from pathlib import Path

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.provision.erdma import ARGUMENT_SPEC, plan_erdma
from ansible_collections.rdmacheck.fabric.plugins.module_utils.provision.link_host import Host, LinkError
from ansible_collections.rdmacheck.fabric.plugins.module_utils.support.emulated import emulation
from rdmacheck.errors import InputError
from rdmacheck.evidence.run import TransferJob
from rdmacheck.lab.emulator.pci.erdma.adapter import Adapter
from rdmacheck.lab.spec import LabSpec, plan_nodes
from rdmacheck.lab.vm import kernel
from rdmacheck.plan import parse_plan
from rdmacheck.validation.schedule import schedule
from tests.unit.audit.support import write_tree
from tests.unit.validation.evidence import port, run_of

CARD = "sys/bus/pci/devices/0000:00:10.0"
EMULATED = "PCI_ID={:04X}:{:04X}\nPCI_SUBSYS_ID={:04X}:{:04X}".format(*Adapter.identity)
REAL = "PCI_ID=1DED:107F\nPCI_SUBSYS_ID=1DED:107F"
LOADED = {"sys/module/erdma/initstate": "live", "sys/module/ib_uverbs/initstate": "live", f"{CARD}/driver": ""}


@pytest.fixture
def planned(tmp_path):
    usual = {f"{CARD}/uevent": EMULATED, "lib/modules/7.3/modules.dep": "kernel/erdma.ko:\nkernel/ib_uverbs.ko:"}
    write_tree(tmp_path, usual)
    (tmp_path / CARD / "config").write_bytes(bytes(256))

    def plan(files=None, **wishes):
        write_tree(tmp_path, files or {})
        defaults = {name: option["default"] for name, option in ARGUMENT_SPEC.items()}
        return plan_erdma(defaults | wishes, Host(str(tmp_path), "7.3"))

    return plan


def verbs(steps):
    return [step.description.split()[0] for step in steps]


def test_a_first_run_loads_binds_and_lists_for_boot(planned):
    assert verbs(planned()) == ["load", "bind", "install"]
    assert planned()[0].description == "load ib_uverbs, erdma"


def test_a_second_run_changes_nothing_and_a_limit_can_be_lifted(planned):
    steps = planned(LOADED, rx_pps=1000)
    assert verbs(steps) == ["set", "install"]
    for step in steps:
        step.apply()
    assert planned(rx_pps=1000) == []
    assert verbs(planned(persistent=False)) == ["set", "remove"]
    assert verbs(planned(state="absent")) == ["unload", "set", "remove"]


def test_a_driver_that_does_not_take_the_card_is_an_error(planned):
    with pytest.raises(LinkError, match="did not take the card"):
        planned()[1].apply()


@pytest.mark.parametrize(
    ("files", "wishes", "complaint"),
    [
        ({f"{CARD}/uevent": "PCI_ID=1AF4:1000"}, {}, "no erdma card"),
        ({"lib/modules/7.3/modules.dep": ""}, {}, "CONFIG_INFINIBAND_ERDMA"),
        ({f"{CARD}/uevent": REAL}, {"port": "disabled"}, "is a real card"),
        ({}, {"tx_bps": -1}, "tx_bps must be a whole number"),
        ({"lib/modules/7.3/modules.builtin": "kernel/erdma.ko"}, {"state": "absent"}, "built into kernel"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_change(planned, files, wishes, complaint):
    with pytest.raises(LinkError, match=complaint):
        planned(files, **wishes)


@pytest.mark.parametrize(("uevent", "profile"), [(EMULATED, "erdma-pci"), (REAL, None)], ids=["emulated", "real"])
def test_only_the_emulated_card_is_said_to_be_emulated(tmp_path, uevent, profile):
    renamed = "class/infiniband/rdma7/ports/1/hw_counters/tx_pps_limit_drop_cnt"
    write_tree(tmp_path, {"bus/pci/drivers/erdma/0000:00:10.0/uevent": uevent, renamed: "0"})
    assert [emulation(name, str(tmp_path)) for name in ("erdma_0", "rdma7", "rxe0")] == [profile, profile, None]


@pytest.mark.parametrize("emulated", [None, "erdma-pci"])
def test_a_path_mtu_that_the_driver_would_ignore_is_skipped_and_rdma_cm_is_used(emulated):
    plan = parse_plan({"workloads": [{"mtu": 256}, {}], "multicast": [], "pma": False, "connect": "rdma_cm"})
    card = port("erdma", "erdma_0", emulated=emulated)
    jobs, omissions = schedule(plan, run_of({"a": card, "b": port()}))
    assert {(job.mtu, job.through_cm) for job in jobs if isinstance(job, TransferJob)} == {(card.active_mtu, True)}
    assert {(each.ends[0].host, each.excused) for each in omissions if "path MTU" in each.reason} == {("a", True)}


@pytest.mark.parametrize(
    ("spec", "complaint"), [({}, "needs --backend vm"), ({"backend": "vm", "accel": "kvm"}, "software emulation")]
)
def test_the_card_needs_a_guest_under_software_emulation(spec, complaint):
    with pytest.raises(InputError, match=complaint):
        plan_nodes(LabSpec(profile="erdma-pci", **spec))


def test_a_build_tree_brings_its_own_erdma_and_no_other_card(tmp_path):
    modules = [f"drivers/infiniband/hw/{name}/{name}" for name in ("erdma", "mlx5")]
    built = [str(kernel.BUILT_IMAGE), "include/config/kernel.release", "modules.builtin"]
    write_tree(tmp_path, dict.fromkeys([*built, *(f"{module}.ko" for module in modules)], ""))
    (tmp_path / "modules.order").write_text("".join(f"{module}.o\n" for module in modules))
    assert [Path(file).name for file in kernel.tree_files(tmp_path) if file.suffix == ".ko"] == ["erdma.ko"]
