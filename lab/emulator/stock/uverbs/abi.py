"""The structures of Linux's `ib_user_verbs.h` and `rdma_user_rxe.h`. A request's lacks its pointer to the answer."""

from __future__ import annotations

import struct

from ..layout import Layout

HEADER = Layout("command:I in_words:H out_words:H")
EXTENDED_HEADER = Layout("8x answer:Q driver_in_words:H driver_out_words:H reserved:I")
EXTENDED = 0x80000000
POINTER = struct.Struct("=Q")
NOTHING = Layout("")
HANDLE = Layout("handle:I")
CONTEXT = Layout("descriptor:I completion_vectors:I")
#: What the answer to an extended command adds first.
EXTENSION = Layout("4x length:I")

DEVICE = Layout("""
    8x node_guid:8s system_guid:8s max_mr_size:Q page_sizes:Q vendor:I 8x max_qp:I max_qp_wr:I capabilities:I
    max_sge:I max_sge_rd:I max_cq:I max_cqe:I max_mr:I max_pd:I max_qp_rd_atom:I 4x max_res_rd_atom:I
    max_qp_init_rd_atom:I 4x atomics:I 8x max_mw:I 8x max_mcast_grp:I max_mcast_qp_attach:I
    max_total_mcast_qp_attach:I max_ah:I 8x max_srq:I max_srq_wr:I max_srq_sge:I max_pkeys:H ack_delay:B ports:B 4x
""")
DEVICE_EXTENSION = Layout("40x capabilities:Q 72x")
QUERY_PORT = Layout("port:B")
PORT = Layout("""
    capabilities:I largest_message:I 8x gids:I pkeys:H 4x state:B max_mtu:B active_mtu:B x virtual_lanes:B 3x
    width:B speed:B physical_state:B link_layer:B flags:B x
""")

REGISTER = Layout("start:Q length:Q iova:Q domain:I access:I")
REGISTERED = Layout("handle:I lkey:I rkey:I")
REREGISTER = Layout("handle:I flags:I start:Q length:Q iova:Q domain:I access:I")
REREGISTERED = Layout("lkey:I rkey:I")

ADDRESS = Layout("gid:16s flow_label:I gid_index:B hop_limit:B traffic_class:B 6x is_global:B port:B x")
CREATE_ADDRESS = Layout("user:Q domain:I 4x address:32s")
#: The same fields in another order, as part of a queue pair.
PATH = Layout("gid:16s flow_label:I 4x gid_index:B hop_limit:B traffic_class:B 3x is_global:B port:B")
#: How rxe tells a number to its provider.
DRIVER_NUMBER = Layout("number:I 4x")

CREATE_CQ = Layout("user:Q entries:I vector:I channel:i reserved:I")
CREATE_CQ_EXTENDED = Layout("user:Q entries:I vector:I channel:i reserved:I flags:I 4x")
CQ = Layout("handle:I entries:I")
RESIZED_CQ = Layout("entries:I 4x")
ARM = Layout("handle:I solicited_only:I")
DESTROYED_CQ = Layout("completion_events:I events:I")
DESTROYED = Layout("events:I")

CREATE_SRQ = Layout("user:Q domain:I depth:I pieces:I limit:I")
CREATED_SRQ = Layout("handle:I depth:I pieces:I number:I")
MODIFY_SRQ = Layout("handle:I mask:I depth:I limit:I mapping_address:Q")
SRQ = Layout("depth:I pieces:I limit:I 4x")

_CAPACITIES = "sends:I receives:I send_pieces:I receive_pieces:I inline:I"
_CREATE_QP = f"user:Q domain:I send_cq:I receive_cq:I srq:I {_CAPACITIES} signal_all:B kind:B has_srq:B x"
_QP_WORDS = "qkey:I receive_psn:I send_psn:I remote_qpn:I access:I pkey_index:H 2x state:B current_state:B mtu:B"
_QP_BYTES = "max_fetches:B max_served_fetches:B min_rnr_timer:B port:B timeout:B retry_count:B rnr_retry:B 2x"
CREATE_QP = Layout(_CREATE_QP)
CREATE_QP_EXTENDED = Layout(f"{_CREATE_QP} mask:I flags:I")
CREATED_QP = Layout(f"handle:I number:I {_CAPACITIES} 4x")
MODIFY_QP = Layout(f"path:32s 32x handle:I mask:I {_QP_WORDS} migration:B notify_drained:B {_QP_BYTES} 2x")
QP = Layout(f"path:32s 32x {_CAPACITIES} {_QP_WORDS} migration:B draining:B {_QP_BYTES} signal_all:B 5x")
POST_SEND = Layout("handle:I requests:I")
MEMBERSHIP = Layout("gid:16s handle:I")

MAPPING = Layout("offset:Q size:I 4x")

# What is in the rings. These are read for every message, so they are plain structs.
SEND = struct.Struct("=Q4xII4s")  # id, opcode, flags, immediate
SEND_RDMA = struct.Struct("=24xQI")  # address, key
SEND_ATOMIC = struct.Struct("=24xQQQI")  # address, compare or add, swap, key
SEND_DATAGRAM = struct.Struct("=24xII4xI")  # QPN, Q_Key, address handle
SEND_SIZES = struct.Struct("=184xI8xI8x")  # inline bytes, pieces; the data or the pieces follow
RECEIVE = struct.Struct("=Q20xI8x")  # id, pieces; the pieces follow
PIECE = struct.Struct("=QII")  # address, length, key
#: id, status, opcode, length, immediate, QPN, source QPN, flags, port
COMPLETION = struct.Struct("=QII4xI4sIII6xBx")

# `enum ibv_event_type`
CQ_ERROR, SEND_QUEUE_DRAINED, PORT_ACTIVE, PORT_ERROR, SRQ_LIMIT_REACHED, LAST_REQUEST_REACHED = 0, 5, 9, 10, 15, 16
ASYNCHRONOUS_EVENT = struct.Struct("=QI4x")  # the program's name for the object, type
COMPLETION_EVENT = struct.Struct("=Q")
