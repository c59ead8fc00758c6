"""A queue pair's states, and the attributes that each change of state needs and allows."""

from __future__ import annotations

import errno
from typing import Any, Iterable

from ...errors import error
from . import limits

RESET, INIT, RECEIVING, SENDING, DRAINED, _, ERROR = range(7)

#: The fields of `abi.MODIFY_QP`, in the order of their bits in its mask.
_FIELDS = """
    state current_state notify_drained access pkey_index port qkey path mtu timeout retry_count rnr_retry receive_psn
    max_fetches alternate_path min_rnr_timer send_psn max_served_fetches migration capacities remote_qpn
""".split()  # noqa: SIM905
_RANGES = {
    "pkey_index": range(1),
    "port": range(1, 2),
    "mtu": range(1, 6),
    "timeout": range(32),
    "max_fetches": range(limits.FETCHES + 1),
    "max_served_fetches": range(limits.FETCHES + 1),
}
_MASKS = {"receive_psn": 0xFFFFFF, "send_psn": 0xFFFFFF, "remote_qpn": 0xFFFFFF}
_MASKS.update(retry_count=7, rnr_retry=7, min_rnr_timer=31)

_CONNECTED = "path mtu remote_qpn receive_psn"
_LIVE = {"ud": "current_state qkey", "uc": "current_state access", "rc": "current_state access min_rnr_timer"}
_PLACE = {"ud": "pkey_index port qkey", "uc": "pkey_index port access", "rc": "pkey_index port access"}
_KEYS = {"ud": "pkey_index qkey", "uc": "pkey_index access", "rc": "pkey_index access"}
#: For each transport, the fields that are needed and those that are allowed besides.
_CHANGES: dict[tuple[int, int], tuple[dict[str, str], dict[str, str]]] = {
    (RESET, INIT): (_PLACE, {}),
    (INIT, INIT): ({}, _PLACE),
    (INIT, RECEIVING): ({"uc": _CONNECTED, "rc": f"{_CONNECTED} max_served_fetches min_rnr_timer"}, _KEYS),
    (RECEIVING, SENDING): (
        {"ud": "send_psn", "uc": "send_psn", "rc": "send_psn timeout retry_count rnr_retry max_fetches"},
        _LIVE,
    ),
    (SENDING, SENDING): ({}, _LIVE),
    (SENDING, DRAINED): ({}, dict.fromkeys(_LIVE, "notify_drained")),
    (DRAINED, DRAINED): ({}, _KEYS),
    (DRAINED, SENDING): ({}, _LIVE),
    **{(state, RESET): ({}, {}) for state in (RESET, INIT, RECEIVING, SENDING, DRAINED, ERROR)},
    **{(state, ERROR): ({}, {}) for state in (INIT, RECEIVING, SENDING, DRAINED, ERROR)},
}


def mask_of(fields: Iterable[str]) -> int:
    return sum(1 << _FIELDS.index(name) for name in fields)


def changes(request: Any, transport: str, state: int) -> dict[str, Any]:
    """The attributes that a request sets, the new state among them, if the kernel would let it."""
    if request.mask >> len(_FIELDS):
        raise error(errno.EOPNOTSUPP)
    given = {name for bit, name in enumerate(_FIELDS) if request.mask >> bit & 1} - {"state"}
    new_state = request.state if request.mask & 1 else state
    if (state, new_state) not in _CHANGES:
        raise error(errno.EINVAL)
    needed, allowed = (set(names.get(transport, "").split()) for names in _CHANGES[state, new_state])
    if not needed <= given <= needed | allowed:
        raise error(errno.EINVAL)
    values = {name: getattr(request, name) for name in given}
    if values.pop("current_state", state) != state:
        raise error(errno.EINVAL)
    if any(values[name] not in _RANGES[name] for name in given & _RANGES.keys()):
        raise error(errno.EINVAL)
    return {**values, **{name: values[name] & _MASKS[name] for name in given & _MASKS.keys()}, "state": new_state}
