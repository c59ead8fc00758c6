"""What every kind of job works with: one end's port, peers and evidence."""

from __future__ import annotations

import errno
import time
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING, Any, Callable, Sequence

from ..verbs.interface import Address, Completion, Device, QueuePair
from .meter import Meter
from .network import ip_address_of
from .pulse import GLANCE_SECONDS, Patience
from .rendezvous import Party

if TYPE_CHECKING:
    from ..verbs.cm import ConnectionManager

QKEY = 0x01234567
#: How long a message may still take once its sender has seen it leave.
LINGER_SECONDS = 3.0
#: The wait once something has gone missing, so that a lossy link does not cost the full wait in every batch.
SHORT_LINGER_SECONDS = 0.25
_SECONDS_BETWEEN_TOUCHES = 1.0


class End:
    """One port's part in one job. Scenarios write what they see to `evidence`, and never judge it."""

    def __init__(self, job: dict[str, Any], port: dict[str, Any], device: Device, party: Party, meter: Meter) -> None:
        self.job, self.port, self.device, self.party = job, port, device, party
        self.evidence: dict[str, Any] = {"readings": []}
        #: Runs when the job ends, before the device closes.
        self.cleanup = ExitStack()
        self._meter = meter
        #: An end stood still, so a transfer that broke off does not show that the path is dead.
        self.was_held_up = False
        party.while_waiting = self._touch_device

    def _touch_device(self) -> None:
        """Only a call shows that a device has stopped answering. Its errors are for the job's own calls to report."""
        with suppress(OSError):
            self.device.query_port()

    def read_counters(self, at_least: float = 0.0) -> None:
        quiet_seconds = max(at_least, self.job.get("quiet_seconds", 0.0))
        self.evidence["readings"].append(self._meter.settled_reading(self.party, self.device, quiet_seconds))

    def own_address(self) -> dict[str, Any]:
        """What a peer needs in order to send to this port."""
        return {"gid": self._gid()["gid"], "lid": self.port["lid"] or 0, "needs_grh": self.port.get("needs_grh")}

    def route_to(self, peer: dict[str, Any]) -> Address:
        quality = {name: self.job.get(name, 0) for name in ("traffic_class", "service_level")}
        if self.port["link_layer"] != "InfiniBand":
            return Address(peer["gid"], self._gid()["index"], **quality)
        if self.port.get("needs_grh") or peer.get("needs_grh"):
            return Address(peer["gid"], self._gid()["index"], peer["lid"], is_global=True, **quality)
        return Address(None, lid=peer["lid"], **quality)

    def ip_address(self) -> str:
        """By which rdma_cm knows this port. On InfiniBand it is IPoIB's, and elsewhere it is the GID."""
        if self.port["link_layer"] == "InfiniBand":
            return str(self.port["addresses"][str(self.job["ip"])])
        return str(ip_address_of(self._gid()["gid"]))

    def connection_manager(self) -> ConnectionManager:
        # Imported late, as most jobs need neither it nor libibverbs' layouts.
        from ..verbs.cm import ConnectionManager

        where = (self.port["device"], self.ip_address(), self.interface)
        manager = ConnectionManager(*where, self.job.get("traffic_class", 0), self.party.check_time)
        return self.cleanup.enter_context(closing(manager))

    @property
    def is_iwarp(self) -> bool:
        return bool(self.port["identity"]["node_type"] == "RNIC")

    @property
    def pkey_index(self) -> int:
        return int(self.job.get("pkey_index", 0))

    def create_queue_pair(self, transport: str, depth: int) -> QueuePair:
        self.party.check_time()
        return self.device.create_queue_pair(transport, depth, QKEY, self.pkey_index)

    @property
    def interface(self) -> str:
        """The one that has the address that the job sends from, which may be a VLAN."""
        return str(self._gid().get("netdev") or self.port["netdev"] or "")

    def _gid(self) -> dict[str, Any]:
        version = self.job.get("ip", 4)
        gid: dict[str, Any] | None = self.port["gids"].get(str(version))
        if gid is None:
            raise OSError(errno.EADDRNOTAVAIL, f"{self.port['device']} has no IPv{version} address")
        return gid

    def note_failure(self, completion: Completion) -> None:
        errors = self.evidence["errors"]
        errors[completion.status] = errors.get(completion.status, 0) + 1

    def note_damage(self, damage: str) -> None:
        self.evidence["damaged"] += 1
        self.evidence.setdefault("damage", damage)

    def poll_until(
        self,
        done: Callable[[], bool],
        queue_pairs: Sequence[QueuePair],
        handle: Callable[[int, Completion], None],
        linger: float = float("inf"),
    ) -> bool:
        """Hand completions to `handle` until `done()`. Gives up, with False, after `linger` seconds without one."""
        patience, last_call = Patience(linger), time.monotonic()
        while True:
            self.party.check_time()
            if time.monotonic() - last_call > _SECONDS_BETWEEN_TOUCHES:
                self._touch_device()
                last_call = time.monotonic()
            expired = patience.has_run_out()
            if expired:
                # On a busy machine the wait can end while the device still holds the packets.
                self.device.query_port()
            wait = 0.0 if expired or done() else GLANCE_SECONDS if len(queue_pairs) == 1 else 0.02
            completions = [(index, item) for index, pair in enumerate(queue_pairs) for item in pair.poll(wait)]
            for index, completion in completions:
                handle(index, completion)
            if done():
                return True
            if completions:
                patience, last_call = Patience(linger), time.monotonic()
            elif expired:
                return False
