"""Pair the two readings of each host, device and port, and say how far each counter moved."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from rdmacheck.account.tally import UNKNOWN, ZERO, Tally, greater, total
from rdmacheck.account.troubles import Trouble, trouble_of
from rdmacheck.audit.card import AuditedPort, Card, cards_of
from rdmacheck.audit.checks.history import Past, elapsed, trace
from rdmacheck.audit.facts import Subject
from rdmacheck.counters.growth import Growth
from rdmacheck.counters.readings import ABSENT, Counters, Reading, key_of
from rdmacheck.evidence.snapshot import Folders, Host
from rdmacheck.results import HostPlace

#: The largest path MTU with room for every header.
_LARGEST_PACKET = 4096 + 256


class Meter:
    """The counters of one port, interface, device or bus."""

    def __init__(self, subject: Subject, card: Card, before: Folders, after: Folders, *, restarted: bool) -> None:
        self.subject, self.restarted = subject, restarted
        self.growth = Growth(Counters(card.driver, before), Counters(card.driver, after), restarted=restarted)

    @property
    def was_reset(self) -> bool:
        return self.restarted or bool(self.growth.increments.reset)

    @cached_property
    def rises(self) -> list[tuple[Reading, int]]:
        """Each name once, since rxe shows link_downed in two folders."""
        increments = self.growth.increments
        risen = sorted((delta, key) for key, delta in increments.deltas.items() if delta)
        return list({key[1]: (increments.now[key], delta) for delta, key in risen}.values())

    @cached_property
    def blind(self) -> list[Reading]:
        """The counters that exist and cannot be compared."""
        increments = self.growth.increments
        uncompared = (reading for key, reading in increments.now.items() if key not in increments.deltas)
        return [*(reading for reading in uncompared if reading.error != "unsupported"), *increments.lost]

    @cached_property
    def troubles(self) -> dict[Trouble, Tally]:
        """Of the kinds that it counts, the highest counter, because several may count the same event."""
        increments, highest = self.growth.increments, dict[Trouble, int]()
        for key, delta in increments.deltas.items():
            if trouble := trouble_of(increments.now[key]):
                highest[trouble] = max(delta, highest.get(trouble, 0))
        hidden = set(highest) if self.was_reset else set(filter(None, map(trouble_of, self.blind)))
        return {
            trouble: Tally(highest.get(trouble, 0), None if trouble in hidden else highest[trouble])
            for trouble in highest.keys() | hidden
        }


def add_troubles(parts: Iterable[dict[Trouble, Tally]]) -> dict[Trouble, Tally]:
    sums: dict[Trouble, Tally] = {}
    for part in parts:
        for trouble, tally in part.items():
            sums[trouble] = sums.get(trouble, ZERO) + tally
    return sums


@dataclass(eq=False)
class MeteredPort:
    now: AuditedPort
    before: AuditedPort
    #: Its own, and then those of the interfaces beneath it.
    meters: list[Meter]
    _traffic: dict[str, Tally] = field(default_factory=dict, init=False)

    @property
    def is_in_use(self) -> bool:
        """A port whose state could not be read may have been."""
        return any(port.is_active or port.state is None for port in (self.before, self.now))

    def lacks(self, figure: str) -> bool:
        """It has no such counter, which is not the same as one that cannot be read."""
        readings = (self.before.counters.traffic(figure), self.now.counters.traffic(figure))
        is_absent = all(reading is ABSENT or reading.reason == "unsupported" for reading in readings)
        return is_absent and not self.unread_sources

    @cached_property
    def unread_sources(self) -> list[str]:
        """Why either reading missed whole folders of counters, whose names are then unknown too."""
        reasons = [*self.before.unread_sources(), *self.now.unread_sources()]
        if not (self.now.shows_sysfs_counters or self.now.driver.device_covers_ports):
            reasons.append("sysfs shows no counters, because its driver keeps none or it is in another namespace")
        return list(dict.fromkeys(reasons))

    def traffic(self, figure: str) -> Tally:
        """One of the catalogue's `FIGURES`."""
        if figure not in self._traffic:
            self._traffic[figure] = self._measure(figure)
        return self._traffic[figure]

    def _measure(self, figure: str) -> Tally:
        if self.before.netlink_failure or self.now.netlink_failure:
            return UNKNOWN
        own = self.meters[0]
        moved = own.growth.at_least(figure)
        if moved is None:
            return self._bound(figure) if self.is_in_use else ZERO
        keys = {key_of(*counter) for counter in self.now.counters.traffic(figure).counters}
        is_lower_bound = own.was_reset or keys & own.growth.increments.from_zero
        return Tally(moved, None if is_lower_bound else moved)

    def _bound(self, figure: str) -> Tally:
        direction, _, unit = figure.partition("_")
        if unit != "bytes":
            return UNKNOWN
        return Tally(0, self.traffic(f"{direction}_packets").most) * max(_LARGEST_PACKET, self.now.stored.mtu or 0)

    @cached_property
    def troubles(self) -> dict[Trouble, Tally]:
        interfaces = (*self.before.interfaces.values(), *self.now.interfaces.values())
        highest = {Trouble.PAUSES: UNKNOWN} if any(each.failed_sources for each in interfaces) else {}
        if self.is_in_use and self.unread_sources:
            highest = dict.fromkeys(Trouble, UNKNOWN)
        for meter in self.meters:
            for trouble, tally in meter.troubles.items():
                highest[trouble] = greater(highest.get(trouble, ZERO), tally)
        return highest


class MeteredHost:
    def __init__(self, name: str, before: Host, after: Host) -> None:
        self.name, self.before, self.after = name, before, after
        self.seconds = elapsed(after, before)
        self.cards = [] if self.why_unread else cards_of(name, after)
        history = trace(name, self.cards, after, before).past
        #: By its name now, each device that both readings have.
        self.pasts = {device: past for device, past in history.items() if not past.swapped}
        self.ports: list[MeteredPort] = []
        #: The counters that a device or its bus keeps for all its ports.
        self.device_meters: list[Meter] = []
        for card in self.cards:
            if past := self.pasts.get(card.name):
                self.ports += _ports(card, past)
                self.device_meters += _device_meters(card, past)

    @property
    def subject(self) -> Subject:
        return Subject(HostPlace(self.name), next(filter(None, (card.device.emulated for card in self.cards)), None))

    @property
    def why_unread(self) -> tuple[str, str] | None:
        """Which reading is missing, and why."""
        if self.before.error:
            return "before", self.before.error
        if self.after.error:
            return "after", self.after.error
        if (self.seconds or 0) < 0:
            return "after", "its last reading is older than its first"
        return None

    @property
    def was_rebooted(self) -> bool:
        return None not in (self.before.boot_id, self.after.boot_id) and self.before.boot_id != self.after.boot_id

    @cached_property
    def vanished(self) -> list[HostPlace]:
        """The devices and ports that the first reading has, and the second would have shown."""
        if self.why_unread:
            return []
        found = {past.card.name for past in self.pasts.values()}
        places = [HostPlace(self.name, device) for device in self.before.devices if device not in found]
        for card in self.cards:
            if card.name in self.pasts and not card.device.error:
                gone = self.pasts[card.name].card.ports.keys() - card.ports.keys()
                places += [HostPlace(self.name, card.name, number) for number in sorted(gone)]
        return places

    @cached_property
    def uncompared(self) -> dict[str, str]:
        """The devices that were not read to the end both times, each with the reason."""
        reasons = {}
        for card in self.cards:
            past = self.pasts.get(card.name)
            if past is None:
                reasons[card.name] = "it appeared during the job"
            elif error := card.device.error or past.card.device.error:
                reasons[card.name] = error
            elif card.ports.keys() - past.card.ports.keys():
                reasons[card.name] = "it gained a port during the job"
        return reasons

    @property
    def unseen(self) -> Tally:
        """What to add to a sum over its ports, for those that could not be measured."""
        return UNKNOWN if self.why_unread or self.vanished or self.uncompared else ZERO

    @property
    def meters(self) -> list[Meter]:
        return [*(meter for port in self.ports for meter in port.meters), *self.device_meters]

    def traffic(self, figure: str) -> Tally:
        return total(port.traffic(figure) for port in self.ports) + self.unseen

    @cached_property
    def troubles(self) -> dict[Trouble, Tally]:
        unseen = {} if self.unseen == ZERO else dict.fromkeys(Trouble, UNKNOWN)
        of_ports = (port.troubles for port in self.ports)
        return add_troubles([*of_ports, *(meter.troubles for meter in self.device_meters), unseen])


def _ports(card: Card, past: Past) -> Iterator[MeteredPort]:
    for number, now in card.ports.items():
        if before := past.card.ports.get(number):
            own = Meter(now.subject, card, before.stored.counters, now.stored.counters, restarted=past.restarted)
            yield MeteredPort(now, before, [own, *_interface_meters(card, past, before, now)])


def _interface_meters(card: Card, past: Past, before: AuditedPort, now: AuditedPort) -> Iterator[Meter]:
    for name, interface in now.interfaces.items():
        if earlier := before.interfaces.get(name):
            restarted = past.rebooted or interface.ifindex != earlier.ifindex
            subject = replace(now.subject, interface=name)
            yield Meter(subject, card, earlier.counters, interface.counters, restarted=restarted)


def _device_meters(card: Card, past: Past) -> Iterator[Meter]:
    before, now = past.card.device, card.device
    yield Meter(card.subject, card, before.counters, now.counters, restarted=past.restarted)
    if before.pcie and now.pcie:
        yield Meter(card.subject, card, before.pcie.counters, now.pcie.counters, restarted=past.rebooted)
