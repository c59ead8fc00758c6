"""Ask a performance management agent (PMA) for its counters, by whichever route can reach it.

with PmaClient("rxe0", 1) as client:
    own = client.get("port_counters_extended")
    peer = client.get("port_counters_extended", Address("::ffff:192.0.2.2", source_gid_index=1))
"""

from __future__ import annotations

import socket
from typing import Any

from ..counters.sysfs import read_attribute
from ..verbs.interface import Address
from . import by_sysfs, mad
from .route import WireRoute, describe, result

ROUTES = ("auto", "sysfs", "umad", "ud")


class PmaClient:
    """Gets from one local port. It only ever reads: no counter is reset.

    With route `auto`, the port itself is asked through sysfs, then on InfiniBand through umad; a peer with a LID
    through umad, then ud; and a peer with only a GID through ud. The second is tried only if the first cannot run.
    """

    def __init__(
        self,
        device: str,
        port: int = 1,
        route: str = "auto",
        timeout: float = 1.0,
        retries: int = 2,
        sysfs_root: str = "/sys",
        pkey_index: int = 0,
    ) -> None:
        if route not in ROUTES:
            raise ValueError(f"the PMA route is {route!r}; it must be one of {', '.join(ROUTES)}")
        check_patience(timeout, retries)
        self._device, self._port, self._route, self._pkey_index = device, port, route, pkey_index
        self._timeout, self._retries, self._sysfs_root = timeout, retries, sysfs_root
        self._wire_routes: dict[str, WireRoute] = {}

    def __enter__(self) -> PmaClient:
        return self

    def __exit__(self, *_unused: object) -> None:
        self.close()

    def close(self) -> None:
        while self._wire_routes:
            self._wire_routes.popitem()[1].close()

    def get(self, attribute: str, target: Address | None = None, target_port: int = 1) -> dict[str, Any]:
        """One attribute of this port, or of port `target_port` of the peer at `target`, as plain JSON.

        `status` is `ok`, `unsupported` (the port says so), `timeout`, `unavailable` (the route cannot run here) or
        `error`, and `reason` explains it. `fields` are raw values under their sysfs names; `saturated` names those
        stuck at all ones, and `unreadable` the files that failed. `defects` lists faults in the answer's form.
        `requests_sent` counts the MADs that went out: each moves counters, as does its answer.
        """
        _check(attribute, target, target_port)
        port_select = self._port if target is None else target_port
        unavailable = []
        for route in self._candidates(target):
            outcome = self._get_by(route, attribute, target, port_select)
            if outcome["status"] != "unavailable":
                return outcome
            unavailable.append(outcome)
        return {**unavailable[0], "reason": "; ".join(outcome["reason"] for outcome in unavailable)}

    def _candidates(self, target: Address | None) -> tuple[str, ...]:
        if self._route != "auto":
            return (self._route,)
        if target is not None:
            return ("umad", "ud") if target.lid else ("ud",)
        directory = f"{self._sysfs_root}/class/infiniband/{self._device}/ports/{self._port}"
        is_live_infiniband = self._sysfs_root == "/sys" and read_attribute(directory, "link_layer") == "InfiniBand"
        return ("sysfs", "umad") if is_live_infiniband else ("sysfs",)

    def _get_by(self, route: str, attribute: str, target: Address | None, port_select: int) -> dict[str, Any]:
        if route == "sysfs":
            if target is not None:
                return result(route, attribute, "unavailable", "sysfs cannot reach a peer: use the umad or ud route")
            return by_sysfs.get(self._device, self._port, attribute, self._sysfs_root)
        if route not in self._wire_routes:
            try:
                self._wire_routes[route] = _open(route, self._device, self._port, self._pkey_index)
            except OSError as error:
                return result(route, attribute, "unavailable", describe(error))
        return self._wire_routes[route].get(attribute, target, port_select, self._timeout, self._retries)


def check_patience(timeout: float, retries: int) -> None:
    if not 0 < timeout <= 600 or not 0 <= retries <= 100:
        raise ValueError("the PMA timeout must be above 0 and at most 600 seconds, with 0 to 100 retries")


def _open(route: str, device: str, port: int, pkey_index: int) -> WireRoute:
    # Imported late so that a sysfs read does not pay for ctypes.
    if route == "umad":
        from .by_umad import UmadRoute

        return UmadRoute(device, port, pkey_index)
    from .by_ud import UdRoute

    return UdRoute(device, port, pkey_index)


def _check(attribute: str, target: Address | None, target_port: int) -> None:
    if attribute not in mad.ATTRIBUTES:
        raise ValueError(f"the PMA attribute is {attribute!r}; it must be one of {', '.join(mad.ATTRIBUTES)}")
    if target is None:
        return
    if not 0 <= target_port <= 0xFF:
        raise ValueError(f"the peer's port is {target_port}; it must be 0 to 255")
    if not 0 <= target.lid < 0xC000:
        raise ValueError(f"the peer's LID is {target.lid}; a unicast LID is 1 to 49151")
    if target.gid is None:
        if not target.lid:
            raise ValueError("a peer needs a GID or a LID")
        return
    try:
        socket.inet_pton(socket.AF_INET6, target.gid)
    except OSError:
        raise ValueError(f"the peer's GID is {target.gid!r}, which is not an IPv6 address") from None
