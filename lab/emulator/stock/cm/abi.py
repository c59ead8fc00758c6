"""The structures of Linux's `rdma_user_cm.h`. `answer` is where in the program the answer goes."""

from __future__ import annotations

from ..layout import Layout

HEADER = Layout("command:I request_bytes:H answer_bytes:H")

#: Port spaces.
TCP, UDP = 0x0106, 0x0111
UDP_QKEY = 0x01234567

CREATE = Layout("user:Q answer:Q space:H")
ASK = Layout("answer:Q identifier:I")
TELL = Layout("identifier:I")
NUMBER = Layout("number:I")
BIND = Layout("8x address:28s identifier:I")
RESOLVE = Layout("source:28s destination:28s identifier:I")
LISTEN = Layout("identifier:I backlog:I")
_TERMS = """
    qpn:I qkey:I private:256s private_bytes:B srq:B served_fetches:B fetches:B flow_control:B retry_count:B
    rnr_retry:B is_valid:B
"""
TERMS = Layout(_TERMS)
CONNECT = Layout(f"{_TERMS} identifier:I")
ACCEPT = Layout(f"user:Q {_TERMS} identifier:I")
REJECT = Layout("identifier:I private_bytes:B reason:B 2x private:256s")
ASK_ATTRIBUTES = Layout("answer:Q identifier:I state:I")
NOTIFY = Layout("identifier:I event:I")
JOIN = Layout("answer:Q user:Q address:28s identifier:I")
GET_EVENT = Layout("answer:Q")
SET_OPTION = Layout("value:Q identifier:I level:I name:I value_bytes:I")

ROUTE = Layout("guid:8s path:64s 64x source:28s destination:28s paths:I port:B 3x device:I 4x")
PATH = Layout("""
    destination:16s source:16s 8x flow_label:4s reversible:I mtu:I pkey:H hop_limit:B traffic_class:B paths:B 5x
    lifetime:B x
""")
ATTRIBUTES = Layout("""
    mask:I state:I 4x mtu:I 4x qkey:I receive_psn:I send_psn:I remote_qpn:I access:I path:32s 52x pkey_index:H 4x
    max_fetches:B max_served_fetches:B min_rnr_timer:B port:B timeout:B retry_count:B rnr_retry:B 7x
""")
EVENT = Layout("user:Q identifier:I kind:I status:i terms:304s 12x")
DATAGRAM_TERMS = Layout("qpn:I qkey:I path:32s private:256s private_bytes:B")

# `enum rdma_cm_event_type`
ADDRESS_RESOLVED, ADDRESS_ERROR, ROUTE_RESOLVED = range(3)
CONNECT_REQUEST, CONNECT_RESPONSE, CONNECT_ERROR, UNREACHABLE, REJECTED, ESTABLISHED, DISCONNECTED = range(4, 11)
DEVICE_REMOVAL, MULTICAST_JOIN = 11, 12
