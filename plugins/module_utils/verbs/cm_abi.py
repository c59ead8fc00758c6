"""librdmacm's structures, constants and functions for ctypes, under the names that <rdma/rdma_cma.h> gives them.

A structure that only the library allocates is declared as far as the last field that we read.
"""

from __future__ import annotations

import ctypes
from ctypes import POINTER, Structure, Union, c_char_p, c_int, c_size_t, c_uint8, c_uint16, c_uint32, c_void_p
from typing import Any

from .ibv_abi import each, ibv_ah_attr, ibv_qp_attr, load_library

RDMA_PS_TCP, RDMA_PS_UDP = 0x0106, 0x0111
RDMA_OPTION_ID = 0
RDMA_OPTION_ID_TOS = 0

#: `enum rdma_cm_event_type`, by value.
EVENTS = (
    "addr_resolved",
    "addr_error",
    "route_resolved",
    "route_error",
    "connect_request",
    "connect_response",
    "connect_error",
    "unreachable",
    "rejected",
    "established",
    "disconnected",
    "device_removal",
    "multicast_join",
    "multicast_error",
    "addr_change",
    "timewait_exit",
)


class rdma_event_channel(Structure):
    _fields_ = (("fd", c_int),)


class rdma_cm_id(Structure):
    _fields_ = (("verbs", c_void_p),)


class rdma_conn_param(Structure):
    _fields_ = (
        ("private_data", c_void_p),
        *each(c_uint8, "private_data_len responder_resources initiator_depth flow_control"),
        *each(c_uint8, "retry_count rnr_retry_count srq"),
        ("qp_num", c_uint32),
    )


class rdma_ud_param(Structure):
    _fields_ = (
        ("private_data", c_void_p),
        ("private_data_len", c_uint8),
        ("ah_attr", ibv_ah_attr),
        *each(c_uint32, "qp_num qkey"),
    )


class _Parameters(Union):
    _fields_ = (("conn", rdma_conn_param), ("ud", rdma_ud_param))


class rdma_cm_event(Structure):
    _fields_ = (*each(c_void_p, "id listen_id"), *each(c_int, "event status"), ("param", _Parameters))


#: Each function's result type, then its arguments' types. A socket address is passed as bytes.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "rdma_create_event_channel": (c_void_p,),
    "rdma_destroy_event_channel": (None, c_void_p),
    "rdma_create_id": (c_int, c_void_p, POINTER(c_void_p), c_void_p, c_int),
    "rdma_destroy_id": (c_int, c_void_p),
    "rdma_set_option": (c_int, c_void_p, c_int, c_int, c_char_p, c_size_t),
    "rdma_bind_addr": (c_int, c_void_p, c_char_p),
    "rdma_get_src_port": (c_uint16, c_void_p),
    "rdma_listen": (c_int, c_void_p, c_int),
    "rdma_resolve_addr": (c_int, c_void_p, c_char_p, c_char_p, c_int),
    "rdma_resolve_route": (c_int, c_void_p, c_int),
    "rdma_init_qp_attr": (c_int, c_void_p, POINTER(ibv_qp_attr), POINTER(c_int)),
    "rdma_connect": (c_int, c_void_p, POINTER(rdma_conn_param)),
    "rdma_accept": (c_int, c_void_p, POINTER(rdma_conn_param)),
    "rdma_establish": (c_int, c_void_p),
    "rdma_join_multicast": (c_int, c_void_p, c_char_p, c_void_p),
    "rdma_get_cm_event": (c_int, c_void_p, POINTER(c_void_p)),
    "rdma_ack_cm_event": (c_int, c_void_p),
}


def load(soname: str = "librdmacm.so.1") -> ctypes.CDLL:
    return load_library(soname, _FUNCTIONS, "librdmacm1 (Debian) or librdmacm (Red Hat)")
