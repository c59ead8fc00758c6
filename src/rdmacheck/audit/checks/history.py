"""Hold a host against its baseline: how much time passed, and which device is which."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from rdmacheck.audit.card import Card
from rdmacheck.audit.facts import Subject
from rdmacheck.evidence.snapshot import Device, Host
from rdmacheck.results import Cause, HostPlace, Result, Verdict
from rdmacheck.support.text import duration, in_brackets

_NOT_PASTED = "it is in the baseline and not in the paste, so it was not audited."


@dataclass(frozen=True, slots=True)
class Past:
    """A device as the baseline saw it."""

    card: Card
    #: None where either side has no time, as with pasted output.
    seconds: float | None
    #: The host was rebooted or the device made again, so its counters started from zero.
    restarted: bool
    #: Another card is in its place, so its links are compared and its counters are not.
    swapped: bool = False
    rebooted: bool = False
    #: The whole time since the baseline. `seconds` starts at the boot, if there was one.
    whole_seconds: float | None = None


@dataclass
class History:
    past: dict[str, Past] = field(default_factory=dict)
    findings: list[Result] = field(default_factory=list)

    def note(self, subject: Subject, cause: Cause, text: str, summary: str | None = None) -> None:
        self.findings.append(subject.result("baseline", Verdict.WARN, cause, text, summary))


def _guid(device: Device) -> str | None:
    """Virtual functions often have a GUID of all zeros."""
    return device.node_guid if (device.node_guid or "").strip("0:") else None


def _netdevs(device: Device) -> str | None:
    return ",".join(port.netdev for port in device.ports.values() if port.netdev) or None


_IDENTITIES: tuple[Callable[[str, Device], str | None], ...] = (
    lambda _, device: _guid(device),
    lambda _, device: device.pci,
    lambda _, device: _netdevs(device),
    lambda name, _: name,
)


def _unique(devices: dict[str, Device], identity: Callable[[str, Device], str | None]) -> dict[str, str]:
    values = {name: identity(name, device) for name, device in devices.items()}
    counts = Counter(values.values())
    return {value: name for name, value in values.items() if value is not None and counts[value] == 1}


def pair_devices(now: dict[str, Device], before: dict[str, Device]) -> dict[str, str]:
    """Each device's name in the baseline, found by GUID, else PCI address, else interface, else name."""
    now, before = dict(now), dict(before)
    pairs = {}
    for identity in _IDENTITIES:
        earlier = _unique(before, identity)
        for value, name in _unique(now, identity).items():
            if value in earlier:
                pairs[name] = earlier[value]
                del now[name], before[earlier[value]]
    return pairs


def _differ(one: object, other: object) -> bool:
    return one is not None and other is not None and one != other


def elapsed(now: Host, before: Host) -> float | None:
    # Within one boot, uptime is immune to a clock that was stepped.
    if now.boot_id and now.boot_id == before.boot_id and now.uptime is not None and before.uptime is not None:
        return now.uptime - before.uptime
    return (now.time - before.time).total_seconds() if now.time and before.time else None


def _vanished(name: str, now: Host, before: Host, pairs: dict[str, str]) -> Iterator[Result]:
    # An excluded device is known by its name alone, which it may have inherited from one that is gone.
    has_fewer = len(now.devices) + len(now.excluded) < len(before.devices) + len(before.excluded)
    for old_name, old in before.devices.items():
        if old_name in pairs.values():
            continue
        subject = Subject(HostPlace(name, old_name), old.emulated)
        if old_name in now.excluded and not has_fewer:
            yield subject.result(
                "baseline", Verdict.SKIP, Cause.NOT_AUDITED, "it is in the baseline, and is now excluded."
            )
        elif not now.shows_every_device:
            yield subject.result("baseline", Verdict.WARN, Cause.NOT_AUDITED, _NOT_PASTED)
        else:
            identity = ", ".join(filter(None, (_guid(old), old.pci)))
            summary = "the device has vanished since the baseline"
            text = f"{summary}{in_brackets(identity)}. Check lspci and the kernel log."
            yield subject.result("baseline", Verdict.FAIL, Cause.VANISHED, text, summary)


def _follow(history: History, card: Card, past: Past, host: Host) -> None:
    device, subject = card.device, card.subject
    old_name, old = past.card.name, past.card.device
    if _differ(_guid(device), _guid(old)) or _differ(device.board_id, old.board_id):
        summary = "the card was swapped since the baseline, so its counters are not compared"
        text = f"{summary}: it was {_guid(old) or old.board_id} and is {_guid(device) or device.board_id}."
        history.note(subject, Cause.SWAPPED, text, summary)
        history.past[card.name] = replace(past, restarted=True, swapped=True)
        return
    if old_name != card.name:
        history.note(subject, Cause.RENAMED, f"the device was renamed; in the baseline it is {old_name}.")
    remade = not past.rebooted and _differ(device.ifindex, old.ifindex)
    if remade:
        history.note(
            subject, Cause.RESET, "the device was reset: it was made again since the baseline, as by a driver reload."
        )
    if not device.error:
        for number in sorted(old.ports.keys() - device.ports.keys()):
            port = Subject(HostPlace(card.host, card.name, int(number)), device.emulated)
            if host.shows_every_device:
                text = "the port has vanished since the baseline. Check the kernel log."
                history.findings.append(port.result("baseline", Verdict.FAIL, Cause.VANISHED, text))
            else:
                history.note(port, Cause.NOT_AUDITED, _NOT_PASTED)
    history.past[card.name] = replace(past, restarted=past.rebooted or remade)


def trace(name: str, cards: list[Card], now: Host, before: Host | None) -> History:
    """A vanished device fails. Reboots, renames, swaps and new devices are named, as warnings."""
    history, subject = History(), Subject(HostPlace(name))
    if before is None or before.error:
        if cards:
            history.note(
                subject, Cause.NO_BASELINE, "the baseline has no reading of this host, so growth is not judged."
            )
        return history
    seconds = whole_seconds = elapsed(now, before)
    if seconds is not None and seconds < 0:
        text = "the baseline is newer than the snapshot, so growth is not judged. Are the two the right way round?"
        history.findings.append(subject.result("baseline", Verdict.UNKNOWN, Cause.BASELINE_NEWER, text))
        return history
    rebooted = _differ(now.boot_id, before.boot_id)
    if rebooted:
        summary = "the host was rebooted since the baseline, so counters count from the boot"
        ago = "" if now.uptime is None else f", {duration(now.uptime)} ago"
        history.note(subject, Cause.REBOOT, f"{summary}{ago}.", summary)
        if seconds is not None and now.uptime is not None:
            seconds = min(seconds, now.uptime)
    pairs = pair_devices(now.devices, before.devices)
    history.findings += _vanished(name, now, before, pairs)
    for card in cards:
        if card.name in pairs:
            earlier = Card(name, pairs[card.name], before.devices[pairs[card.name]], card.driver)
            past = Past(earlier, seconds, rebooted, rebooted=rebooted, whole_seconds=whole_seconds)
            _follow(history, card, past, now)
        else:
            history.note(card.subject, Cause.NEW, "the device is not in the baseline, so growth is not judged.")
    return history
