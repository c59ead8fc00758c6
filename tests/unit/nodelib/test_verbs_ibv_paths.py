"""How a peer is addressed on each link layer. No test machine has InfiniBand, so this is held here."""

import ctypes
import ipaddress
from unittest.mock import Mock

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs import ibv
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.ibv import _path, abi
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.interface import Address, VerbsError


def test_roce_goes_by_gid():
    path = _path(Address("::ffff:192.0.2.12", source_gid_index=3, traffic_class=106), 2, is_roce=True)

    assert (path.is_global, path.port_num, path.grh.sgid_index, path.grh.traffic_class) == (1, 2, 3, 106)
    assert bytes(path.grh.dgid.raw) == ipaddress.ip_address("::ffff:192.0.2.12").packed


def test_the_flow_label_and_service_level_reach_the_path():
    path = _path(Address("fd00::12", flow_label=0xFFFFF, service_level=3), 1, is_roce=True)

    assert (path.grh.flow_label, path.sl) == (0xFFFFF, 3)
    assert _path(Address(None, lid=7, service_level=15), 1, is_roce=False).sl == 15


@pytest.mark.parametrize("field", [{"flow_label": 1 << 20}, {"flow_label": -1}, {"service_level": 16}])
def test_a_value_too_wide_for_its_field_is_refused(field):
    with pytest.raises(VerbsError, match="is from 0 to"):
        _path(Address("fd00::12", **field), 1, is_roce=True)


@pytest.mark.parametrize(("gid", "lid", "is_global"), [(None, 7, 0), ("fe80::2", 7, 0), ("ff12:401b::1", 0xC001, 1)])
def test_infiniband_goes_by_lid_and_only_multicast_has_a_global_route(gid, lid, is_global):
    path = _path(Address(gid, lid=lid), 1, is_roce=False)

    assert (path.dlid, path.is_global) == (lid, is_global)


@pytest.mark.parametrize(
    ("address", "is_roce", "message"),
    [(Address(None, lid=7), True, "by GID"), (Address("fe80::2"), False, "by LID"), (Address("x"), True, "not a GID")],
)
def test_an_address_of_the_wrong_kind_is_refused(address, is_roce, message):
    with pytest.raises(VerbsError, match=message):
        _path(address, 1, is_roce)


@pytest.fixture
def library(monkeypatch):
    """libibverbs with one InfiniBand port. Every handle that it gives points at the same zeros."""

    def query_device(_context, limits):
        limits.phys_port_cnt, limits.max_qp_wr, limits.max_cqe = 1, 8, 8

    def query_port(_context, _number, port):
        port.pkey_tbl_len, port.flags = 4, library.port_flags

    library = Mock(ibv_query_device=query_device, ibv_query_port=query_port, port_flags=0)
    library.ibv_modify_qp.return_value = 0
    library.zeros = ctypes.create_string_buffer(4096)
    for thing in ("comp_channel", "cq", "qp"):
        getattr(library, f"ibv_create_{thing}").return_value = ctypes.addressof(library.zeros)
    monkeypatch.setattr(abi, "load", lambda: library)
    monkeypatch.setattr(ibv.IbvDevice, "_open", lambda _: ctypes.addressof(library.zeros))
    return library


@pytest.mark.parametrize(("flags", "needs_grh"), [(0, False), (1, True), (2, False)])
def test_the_lowest_of_a_ports_flags_demands_a_grh(library, flags, needs_grh):
    library.port_flags = flags
    assert ibv.IbvDevice("mlx5_0").query_port().needs_grh is needs_grh


def test_a_queue_pair_is_put_in_its_partition(library):
    ibv.IbvDevice("mlx5_0").create_queue_pair("rc", depth=1, pkey_index=3)
    _handle, attributes, mask = library.ibv_modify_qp.call_args.args
    assert (attributes.pkey_index, bool(mask & abi.IBV_QP_PKEY_INDEX)) == (3, True)
