"""What the device says that it can do. Where the emulator can do as much as rxe, the figure is rxe's."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...core.work import LARGEST_MESSAGE
from ...netdev import GID_TABLE_SIZE
from . import abi

if TYPE_CHECKING:
    from ...daemon import Daemon

#: Of all kinds together, for each open device.
OBJECTS = 1 << 16
DEPTH = 1 << 14
COMPLETIONS = 32767
PIECES, SHARED_PIECES = 32, 27
INLINE_BYTES = 512
FETCHES = 128
ACK_DELAY = 15
#: Port events, a system GUID, RNR NAKs and resizing a shared receive queue.
CAPABILITIES = 0x3C00

_GROUP_MEMBERS = 56
_CONNECTION_MANAGEMENT = 0x10000
_MTU_4096, _ETHERNET, _NEEDS_GRH = 5, 2, 1


def mtu_code(mtu: int) -> int:
    return mtu.bit_length() - 8


def describe_device(daemon: Daemon) -> bytes:
    groups = daemon.device.groups.capacity
    return abi.DEVICE.pack(
        **dict.fromkeys(("node_guid", "system_guid"), daemon.guid),
        **dict.fromkeys(("max_qp", "max_cq", "max_mr", "max_pd", "max_ah", "max_srq"), OBJECTS),
        **dict.fromkeys(("max_qp_wr", "max_srq_wr"), DEPTH),
        **dict.fromkeys(("max_sge", "max_sge_rd"), PIECES),
        **dict.fromkeys(("max_qp_rd_atom", "max_qp_init_rd_atom"), FETCHES),
        max_mr_size=2**64 - 1,
        page_sizes=0xFFFFF000,
        vendor=0xFFFFFF,
        capabilities=CAPABILITIES,
        max_cqe=COMPLETIONS,
        max_res_rd_atom=0x3F000,
        atomics=daemon.device.profile.atomics,
        max_mcast_grp=groups,
        max_mcast_qp_attach=_GROUP_MEMBERS if groups else 0,
        max_total_mcast_qp_attach=groups * _GROUP_MEMBERS,
        max_srq_sge=SHARED_PIECES,
        max_pkeys=64,
        ack_delay=ACK_DELAY,
        ports=1,
    )


def describe_port(daemon: Daemon) -> bytes:
    state, physical_state = daemon.netdev.state.port_states
    return abi.PORT.pack(
        capabilities=_CONNECTION_MANAGEMENT,
        largest_message=LARGEST_MESSAGE,
        gids=GID_TABLE_SIZE * len(daemon.device.profile.gid_types),
        pkeys=1,
        state=state,
        max_mtu=_MTU_4096,
        active_mtu=mtu_code(daemon.device.active_mtu),
        virtual_lanes=1,
        width=1,
        speed=1,
        physical_state=physical_state,
        link_layer=_ETHERNET,
        flags=_NEEDS_GRH,
    )
