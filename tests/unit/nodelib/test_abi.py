"""Every layout and constant that we declare, held against the installed headers by the C compiler."""

import ctypes
import shutil
import subprocess

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.netlink import rdma as netlink
from ansible_collections.rdmacheck.fabric.plugins.module_utils.pma import by_umad as pma_umad
from ansible_collections.rdmacheck.fabric.plugins.module_utils.pma import mad
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs import cm_abi
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs import ibv_abi as abi
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs import interface as verbs

pytestmark = pytest.mark.skipif(
    not shutil.which("cc"), reason="needs a C compiler and the headers in scripts/packages/test.txt"
)

HEADERS = ["stddef.h", "infiniband/verbs.h", "infiniband/umad.h", "infiniband/umad_types.h", "rdma/rdma_netlink.h"]
HEADERS.append("rdma/rdma_cma.h")
#: The library allocates these, and we declare only their beginning.
PREFIXES = {"ibv_qp", "ibv_context"}
#: We allocate these with room to spare.
PADDED = {"ibv_port_attr", "umad_port"}


def complaints(claims):
    """The claims, as C expressions, that the compiler rejects."""
    assert claims
    source = [f"#include <{name}>" for name in HEADERS] + [f'_Static_assert({claim}, "");' for claim in claims]
    command = ["cc", "-fsyntax-only", "-x", "c", "-"]
    done = subprocess.run(command, input="\n".join(source), capture_output=True, text=True, timeout=120)
    errors = [line for line in done.stderr.splitlines() if "error" in line]
    assert bool(errors) == bool(done.returncode), done.stderr
    lines = [line.split(":")[1] for line in errors if line.startswith("<stdin>")]
    return [source[int(line) - 1] for line in lines] or errors


def members(structure, path="", base=0):
    for name, kind in structure._fields_:
        if not name.startswith("_"):
            offset = base + getattr(structure, name).offset
            yield path + name, offset, ctypes.sizeof(kind)
            if hasattr(kind, "_fields_"):
                yield from members(kind, f"{path}{name}.", offset)


def layout_claims(structure, name, whole=True):
    c_type = f"{'union' if issubclass(structure, ctypes.Union) else 'struct'} {name}"
    claims = []
    for member, offset, size in members(structure):
        claims += [f"offsetof({c_type}, {member}) == {offset}", f"sizeof((({c_type} *)0)->{member}) == {size}"]
    if whole:
        claims.append(f"sizeof({c_type}) {'<=' if name in PADDED else '=='} {ctypes.sizeof(structure)}")
    return claims


def test_verbs_structures():
    structures = {name: value for name, value in vars(abi).items() if name.startswith("ibv_")}
    claims = [claim for name, kind in structures.items() for claim in layout_claims(kind, name, name not in PREFIXES)]

    assert {"ibv_send_wr", "ibv_qp_attr", "ibv_context_ops", "ibv_wc"} <= set(structures)
    assert complaints(claims) == []


def test_verbs_constants():
    claims = [f"{name} == {value}" for name, value in vars(abi).items() if name.startswith("IBV_")]
    claims += [f"IBV_WC_{name.upper()} == {value}" for value, name in enumerate(verbs.COMPLETION_STATUSES)]
    claims.append(f"sizeof(struct ibv_grh) == {verbs.GRH_BYTES}")

    assert complaints(claims) == []


def test_rdma_cm_structures_and_constants():
    structures = {name: value for name, value in vars(cm_abi).items() if name.startswith("rdma_")}
    claims = [claim for name, kind in structures.items() for claim in layout_claims(kind, name, whole=False)]
    claims += [f"{name} == {value}" for name, value in vars(cm_abi).items() if name.startswith("RDMA_")]
    claims += [f"RDMA_CM_EVENT_{name.upper()} == {value}" for value, name in enumerate(cm_abi.EVENTS)]
    claims.append(f"sizeof(struct rdma_conn_param) == {ctypes.sizeof(cm_abi.rdma_conn_param)}")

    assert "rdma_cm_event" in structures
    assert complaints(claims) == []


def test_umad_structures_and_constants():
    claims = layout_claims(pma_umad._MadAddress, "ib_mad_addr", whole=False)
    claims += layout_claims(pma_umad.UmadPortInfo, "umad_port")
    claims += [f"UMAD_QKEY == {mad.GSI_QKEY}", f"UMAD_CLASS_PERF_MGMT == {mad.PERFORMANCE_CLASS}"]
    claims.append(f"sizeof(struct umad_packet) == {mad.MAD_BYTES}")

    assert complaints(claims) == []


def test_netlink_constants():
    claims = [f"RDMA_NLDEV_CMD_{name} == {value}" for name, value in vars(netlink._Command).items() if name.isupper()]
    for name, value in vars(netlink._Attr).items():
        if name.isupper():
            claims.append(f"RDMA_NLDEV_{'SYS_' if name == 'NETNS_MODE' else ''}ATTR_{name} == {value}")
    claims.append(f"RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, 0) == {netlink._NLDEV}")

    assert complaints(claims) == []


def test_a_wrong_layout_is_caught():
    class Swapped(ctypes.Structure):
        _fields_ = (("addr", ctypes.c_uint64), ("lkey", ctypes.c_uint32), ("length", ctypes.c_uint32))

    assert len(complaints(layout_claims(Swapped, "ibv_sge"))) == 2
