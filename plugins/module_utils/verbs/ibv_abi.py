"""libibverbs' structures, constants and functions for ctypes, under the names that <infiniband/verbs.h> gives them.

A structure that only the library allocates is declared as far as the last field that we read.
"""

from __future__ import annotations

import ctypes
import errno
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    Union,
    c_char,
    c_char_p,
    c_int,
    c_size_t,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

from .interface import VerbsError

IBV_PORT_ACTIVE = 4
IBV_QPF_GRH_REQUIRED = 1
IBV_LINK_LAYER_ETHERNET = 2
IBV_ATOMIC_NONE = 0
IBV_MTU_256, IBV_MTU_512, IBV_MTU_1024, IBV_MTU_2048, IBV_MTU_4096 = range(1, 6)
#: By bytes.
MTUS = {256: IBV_MTU_256, 512: IBV_MTU_512, 1024: IBV_MTU_1024, 2048: IBV_MTU_2048, 4096: IBV_MTU_4096}
IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD = range(2, 5)
IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS = range(1, 4)
IBV_SEND_SIGNALED = 1 << 1
IBV_WC_WITH_IMM = 1 << 1

IBV_ACCESS_LOCAL_WRITE = 1 << 0
IBV_ACCESS_REMOTE_WRITE = 1 << 1
IBV_ACCESS_REMOTE_READ = 1 << 2
IBV_ACCESS_REMOTE_ATOMIC = 1 << 3

IBV_WR_RDMA_WRITE = 0
IBV_WR_RDMA_WRITE_WITH_IMM = 1
IBV_WR_SEND = 2
IBV_WR_SEND_WITH_IMM = 3
IBV_WR_RDMA_READ = 4
IBV_WR_ATOMIC_CMP_AND_SWP = 5
IBV_WR_ATOMIC_FETCH_AND_ADD = 6

IBV_QP_STATE = 1 << 0
IBV_QP_ACCESS_FLAGS = 1 << 3
IBV_QP_PKEY_INDEX = 1 << 4
IBV_QP_PORT = 1 << 5
IBV_QP_QKEY = 1 << 6
IBV_QP_AV = 1 << 7
IBV_QP_PATH_MTU = 1 << 8
IBV_QP_TIMEOUT = 1 << 9
IBV_QP_RETRY_CNT = 1 << 10
IBV_QP_RNR_RETRY = 1 << 11
IBV_QP_RQ_PSN = 1 << 12
IBV_QP_MAX_QP_RD_ATOMIC = 1 << 13
IBV_QP_MIN_RNR_TIMER = 1 << 15
IBV_QP_SQ_PSN = 1 << 16
IBV_QP_MAX_DEST_RD_ATOMIC = 1 << 17
IBV_QP_DEST_QPN = 1 << 20


def each(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class ibv_device_attr(Structure):
    _fields_ = (
        ("fw_ver", c_char * 64),
        *each(c_uint64, "node_guid sys_image_guid max_mr_size page_size_cap"),
        *each(c_uint32, "vendor_id vendor_part_id hw_ver"),
        *each(c_int, "max_qp max_qp_wr device_cap_flags max_sge max_sge_rd max_cq max_cqe max_mr max_pd"),
        *each(c_int, "max_qp_rd_atom max_ee_rd_atom max_res_rd_atom max_qp_init_rd_atom max_ee_init_rd_atom"),
        *each(c_int, "atomic_cap max_ee max_rdd max_mw max_raw_ipv6_qp max_raw_ethy_qp max_mcast_grp"),
        *each(c_int, "max_mcast_qp_attach max_total_mcast_qp_attach max_ah max_fmr max_map_per_fmr"),
        *each(c_int, "max_srq max_srq_wr max_srq_sge"),
        ("max_pkeys", c_uint16),
        *each(c_uint8, "local_ca_ack_delay phys_port_cnt"),
    )


class ibv_port_attr(Structure):
    """As the exported `ibv_query_port` fills it, which is frozen while the header's version keeps growing."""

    _fields_ = (
        *each(c_int, "state max_mtu active_mtu gid_tbl_len"),
        *each(c_uint32, "port_cap_flags max_msg_sz bad_pkey_cntr qkey_viol_cntr"),
        *each(c_uint16, "pkey_tbl_len lid sm_lid"),
        *each(c_uint8, "lmc max_vl_num sm_sl subnet_timeout init_type_reply active_width active_speed"),
        *each(c_uint8, "phys_state link_layer flags"),
        ("_spare", c_uint8 * 64),
    )


class ibv_gid(Union):
    _fields_ = (("raw", c_uint8 * 16), ("_alignment", c_uint64))


class ibv_global_route(Structure):
    _fields_ = (("dgid", ibv_gid), ("flow_label", c_uint32), *each(c_uint8, "sgid_index hop_limit traffic_class"))


class ibv_ah_attr(Structure):
    _fields_ = (
        ("grh", ibv_global_route),
        ("dlid", c_uint16),
        *each(c_uint8, "sl src_path_bits static_rate is_global port_num"),
    )


class ibv_qp_cap(Structure):
    _fields_ = each(c_uint32, "max_send_wr max_recv_wr max_send_sge max_recv_sge max_inline_data")


class ibv_qp_init_attr(Structure):
    _fields_ = (
        *each(c_void_p, "qp_context send_cq recv_cq srq"),
        ("cap", ibv_qp_cap),
        *each(c_int, "qp_type sq_sig_all"),
    )


class ibv_qp_attr(Structure):
    _fields_ = (
        *each(c_int, "qp_state cur_qp_state path_mtu path_mig_state"),
        *each(c_uint32, "qkey rq_psn sq_psn dest_qp_num qp_access_flags"),
        ("cap", ibv_qp_cap),
        *each(ibv_ah_attr, "ah_attr alt_ah_attr"),
        *each(c_uint16, "pkey_index alt_pkey_index"),
        *each(c_uint8, "en_sqd_async_notify sq_draining max_rd_atomic max_dest_rd_atomic min_rnr_timer port_num"),
        *each(c_uint8, "timeout retry_cnt rnr_retry alt_port_num alt_timeout"),
        ("rate_limit", c_uint32),
    )


class ibv_sge(Structure):
    _fields_ = (("addr", c_uint64), ("length", c_uint32), ("lkey", c_uint32))


class _Rdma(Structure):
    _fields_ = (("remote_addr", c_uint64), ("rkey", c_uint32))


class _Atomic(Structure):
    _fields_ = (*each(c_uint64, "remote_addr compare_add swap"), ("rkey", c_uint32))


class _Ud(Structure):
    _fields_ = (("ah", c_void_p), ("remote_qpn", c_uint32), ("remote_qkey", c_uint32))


class _Target(Union):
    _fields_ = (("rdma", _Rdma), ("atomic", _Atomic), ("ud", _Ud))


class ibv_recv_wr(Structure):
    _fields_ = (("wr_id", c_uint64), ("next", c_void_p), ("sg_list", c_void_p), ("num_sge", c_int))


class ibv_send_wr(Structure):
    _fields_ = (
        *ibv_recv_wr._fields_,
        ("opcode", c_int),
        *each(c_uint32, "send_flags imm_data"),
        ("wr", _Target),
        ("_xrc_and_windows", c_uint64 * 7),
    )


class ibv_wc(Structure):
    _fields_ = (
        ("wr_id", c_uint64),
        *each(c_int, "status opcode"),
        *each(c_uint32, "vendor_err byte_len imm_data qp_num src_qp wc_flags"),
        *each(c_uint16, "pkey_index slid"),
        *each(c_uint8, "sl dlid_path_bits"),
    )


class ibv_mr(Structure):
    _fields_ = (*each(c_void_p, "context pd addr"), ("length", c_size_t), *each(c_uint32, "handle lkey rkey"))


class ibv_qp(Structure):
    _fields_ = (*each(c_void_p, "context qp_context pd send_cq recv_cq srq"), *each(c_uint32, "handle qp_num"))


class ibv_comp_channel(Structure):
    _fields_ = (("context", c_void_p), ("fd", c_int), ("refcnt", c_int))


_Post = CFUNCTYPE(c_int, c_void_p, c_void_p, POINTER(c_void_p), use_errno=True)


class ibv_context_ops(Structure):
    """The header's inline functions call the provider through this table."""

    _fields_ = (
        ("_before_poll", c_void_p * 11),
        ("poll_cq", CFUNCTYPE(c_int, c_void_p, c_int, c_void_p, use_errno=True)),
        ("req_notify_cq", CFUNCTYPE(c_int, c_void_p, c_int, use_errno=True)),
        ("_before_post", c_void_p * 12),
        ("post_send", _Post),
        ("post_recv", _Post),
        ("_after_post", c_void_p * 5),
    )


class ibv_context(Structure):
    _fields_ = (("device", c_void_p), ("ops", ibv_context_ops))


#: Each function's result type, then its arguments' types.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "ibv_get_device_list": (POINTER(c_void_p), POINTER(c_int)),
    "ibv_free_device_list": (None, POINTER(c_void_p)),
    "ibv_get_device_name": (c_char_p, c_void_p),
    "ibv_open_device": (c_void_p, c_void_p),
    "ibv_close_device": (c_int, c_void_p),
    "ibv_query_device": (c_int, c_void_p, POINTER(ibv_device_attr)),
    "ibv_query_port": (c_int, c_void_p, c_uint8, POINTER(ibv_port_attr)),
    "ibv_alloc_pd": (c_void_p, c_void_p),
    "ibv_dealloc_pd": (c_int, c_void_p),
    "ibv_reg_mr": (c_void_p, c_void_p, c_void_p, c_size_t, c_int),
    "ibv_dereg_mr": (c_int, c_void_p),
    "ibv_create_ah": (c_void_p, c_void_p, POINTER(ibv_ah_attr)),
    "ibv_destroy_ah": (c_int, c_void_p),
    "ibv_create_comp_channel": (c_void_p, c_void_p),
    "ibv_destroy_comp_channel": (c_int, c_void_p),
    "ibv_create_cq": (c_void_p, c_void_p, c_int, c_void_p, c_void_p, c_int),
    "ibv_destroy_cq": (c_int, c_void_p),
    "ibv_get_cq_event": (c_int, c_void_p, POINTER(c_void_p), POINTER(c_void_p)),
    "ibv_ack_cq_events": (None, c_void_p, c_uint32),
    "ibv_create_qp": (c_void_p, c_void_p, POINTER(ibv_qp_init_attr)),
    "ibv_modify_qp": (c_int, c_void_p, POINTER(ibv_qp_attr), c_int),
    "ibv_destroy_qp": (c_int, c_void_p),
    "ibv_attach_mcast": (c_int, c_void_p, POINTER(ibv_gid), c_uint16),
    "ibv_detach_mcast": (c_int, c_void_p, POINTER(ibv_gid), c_uint16),
}


def load(soname: str = "libibverbs.so.1") -> ctypes.CDLL:
    return load_library(soname, _FUNCTIONS, "libibverbs1 and ibverbs-providers (Debian) or libibverbs (Red Hat)")


def load_library(soname: str, functions: dict[str, tuple[Any, ...]], packages: str) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(soname, use_errno=True)
    except OSError:
        raise VerbsError(errno.ENOENT, f"cannot load {soname}: install {packages}") from None
    for name, (returns, *arguments) in functions.items():
        function = getattr(library, name)
        function.restype, function.argtypes = returns, arguments
    return library
