"""The parts of a device that have counters, each beside its earlier self."""

from dataclasses import replace

from rdmacheck.audit.card import AuditedPort, Card
from rdmacheck.audit.checks.history import Past
from rdmacheck.audit.listing.rows import Owner
from rdmacheck.counters.readings import Counters
from rdmacheck.results import HostPlace


class Owners:
    def __init__(self, card: Card, past: Past | None, *, is_compared: bool) -> None:
        self._card = card
        self._earlier = past.card if past else None
        self._rebooted = bool(past and past.rebooted)
        self._device = Owner(HostPlace(card.host, card.name), card.counters, card.device.emulated, is_compared)
        if past:
            self._device = replace(
                self._device, before=past.card.counters, seconds=past.seconds, restarted=past.restarted
            )

    def of_device(self) -> list[Owner]:
        """The device itself, and its PCIe link."""
        pcie, earlier = self._card.device.pcie, self._earlier.device.pcie if self._earlier else None
        if pcie is None:
            return [self._device]
        before = Counters(self._card.driver, earlier.counters) if earlier else None
        return [self._device, replace(self._device, now=Counters(self._card.driver, pcie.counters), before=before)]

    def of_port(self, port: AuditedPort) -> list[Owner]:
        """The port itself, and then its interfaces."""
        earlier = self._earlier.ports.get(port.id.port) if self._earlier else None
        before = earlier.counters if earlier else None
        own = replace(self._device, place=port.id.place, now=port.counters, before=before)
        owners = [own]
        for name, interface in port.interfaces.items():
            old = earlier.interfaces.get(name) if earlier else None
            owners.append(
                replace(
                    own,
                    interface=name,
                    now=Counters(port.driver, interface.counters),
                    before=Counters(port.driver, old.counters) if old else None,
                    # An interface may outlive its RDMA device, or be made again without it.
                    restarted=self._rebooted or (old is not None and old.ifindex != interface.ifindex),
                )
            )
        return owners
