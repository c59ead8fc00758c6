"""Whether the two readings of a host can be trusted to cover the job, and what they show of its ports."""

from collections.abc import Hashable, Iterator, Mapping

from rdmacheck.account.meters import MeteredHost, MeteredPort
from rdmacheck.account.troubles import Trouble
from rdmacheck.audit.facts import Remark, Subject
from rdmacheck.audit.policy.rules import HostRules
from rdmacheck.catalogue import FIGURES
from rdmacheck.counters.readings import Reading
from rdmacheck.evidence.silence import LEFT_THE_PLAY, cause_of_silence
from rdmacheck.results import Cause, Fact, Result, Verdict
from rdmacheck.support.text import counted, listed, named

_PARTIAL = "so its figures cover only a part of the job"


class Moved(Fact, frozen=True):
    tx_bytes: int | None
    rx_bytes: int | None
    tx_packets: int | None
    rx_packets: int | None


class Counted(Remark, frozen=True):
    """The table of figures has the numbers, so all the ports that were counted share one row."""

    def likeness(self, result: Result) -> Hashable:
        return None

    def summarise(self, group: list[Result]) -> str:
        hosts = counted(len({result.host for result in group}), "host")
        return f"Bytes and packets were counted on {counted(len(group), 'port')} of {hosts}."


def check_aliases(aliases: Mapping[str, str]) -> Iterator[Result]:
    if aliases:
        pairs = listed(f"{alias} is {name}" for alias, name in aliases.items())
        text = f"Each host is counted once, though some were named twice: {pairs}. Check that no other host was meant."
        yield Result("host", Verdict.WARN, text, cause=Cause.NAMED_TWICE)


def check_readings(host: MeteredHost, rules: HostRules, *, was_seen_to_reset: bool) -> Iterator[Result]:
    """What vanished or went down fails. What restarted, or could not be read, is unknown."""
    if host.why_unread:
        yield _unread(host, *host.why_unread)
        return
    yield from _left_without_rdma(host)
    for place in host.vanished:
        text = "it vanished during the job. Check lspci and the kernel log."
        yield Subject(place, host.subject.emulated).result("device", Verdict.FAIL, Cause.VANISHED, text)
    for card in (card for card in host.cards if card.name in host.uncompared):
        text = f"its figures may be incomplete: {host.uncompared[card.name]}."
        yield card.subject.result("device", Verdict.UNKNOWN, Cause.UNREADABLE, text)
    yield from _restarts(host, was_seen_to_reset)
    for port in host.ports:
        yield from _port(port)
    yield from _blind_spots(host, rules)


def _unread(host: MeteredHost, when: str, error: str) -> Result:
    summary = f"the host could not be read {when} the job"
    text, cause = f"{summary}: {error}", cause_of_silence(error)
    if error == LEFT_THE_PLAY and when == "after":
        text += ". If a task of the job failed on it, put the tasks in a `block` and the finish in its `always`."
        cause = Cause.UNDETERMINED
    return host.subject.result("host", Verdict.UNKNOWN, cause, text, summary)


def _left_without_rdma(host: MeteredHost) -> Iterator[Result]:
    """Its share of the job, if it had one, went some other way."""
    if host.vanished or host.uncompared or any(port.is_in_use for port in host.ports):
        return
    if host.cards:
        text, cause = "none of its RDMA ports was active. Run `rdmacheck audit` to see their states.", Cause.LINK_DOWN
    elif host.after.excluded:
        text, cause = "every RDMA device was excluded. Check --include and --exclude.", Cause.NO_DEVICES
    else:
        text, cause = "it has no RDMA device. Check that its driver is loaded.", Cause.NO_DEVICES
    yield host.subject.result("host", Verdict.WARN, cause, text)


def _restarts(host: MeteredHost, was_seen_to_reset: bool) -> Iterator[Result]:
    if host.was_rebooted:
        yield host.subject.result("host", Verdict.UNKNOWN, Cause.REBOOT, f"the host was rebooted, {_PARTIAL}.")
    elif was_seen_to_reset or any(meter.was_reset for meter in host.meters):
        summary = f"counters started again from zero, {_PARTIAL}"
        devices = named(meter.subject.place.device for meter in host.meters if meter.was_reset)
        text = (
            f"{f'on {devices}, ' if devices else ''}{summary}. Look for a driver reload, or a monitor that clears them."
        )
        yield host.subject.result("host", Verdict.UNKNOWN, Cause.RESET, text, summary)


def _port(port: MeteredPort) -> Iterator[Result]:
    subject = port.now.subject
    if port.before.is_active and not port.now.is_active and port.now.state:
        text = f"the port went from {port.before.state} to {port.now.state} during the job. Check its cable."
        yield subject.result("link", Verdict.FAIL, Cause.LINK_DOWN, text)
    if port.is_in_use and port.unread_sources:
        text = f"traffic and errors may go unseen: {listed(port.unread_sources)}."
        yield subject.result("errors", Verdict.UNKNOWN, Cause.UNREADABLE, text)
    elif port.is_in_use and not port.meters[0].was_reset:
        yield _traffic(port)


def _traffic(port: MeteredPort) -> Result:
    subject, moved = port.now.subject, Moved(*(port.traffic(figure).exact for figure in FIGURES))
    if port.lacks("tx_bytes"):
        lacking = "bytes or packets" if port.lacks("tx_packets") else "bytes, only packets"
        text = f"its driver does not count {lacking}."
        return subject.result("traffic", Verdict.SKIP, Cause.UNSUPPORTED, text, None, moved)
    if moved.tx_bytes is None or moved.rx_bytes is None:
        growth = port.meters[0].growth
        change = growth.exactly("tx_bytes" if moved.tx_bytes is None else "rx_bytes")
        summary = "its bytes are unknown"
        text = f"{summary}: {change.source} {change.problem or 'started again from zero'}."
        return subject.result("traffic", Verdict.UNKNOWN, Cause.UNREADABLE, text, summary, moved)
    text = f"sent {moved.tx_bytes:,} and received {moved.rx_bytes:,} bytes."
    return Result(
        "traffic",
        Verdict.PASS,
        f"{subject.place}: {text}",
        subject.place,
        None,
        subject.emulated,
        (moved, Counted(text, None)),
    )


def _blind_spots(host: MeteredHost, rules: HostRules) -> Iterator[Result]:
    """An error counter that cannot be compared may hide what the job is being checked for."""
    in_use = [port for port in host.ports if port.is_in_use and not port.unread_sources]
    for meter in (*(meter for port in in_use for meter in port.meters), *host.device_meters):
        if blind := [reading for reading in meter.blind if reading.is_error or rules.limits(reading.name)]:
            cause = Cause.SATURATED if all(reading.is_saturated for reading in blind) else Cause.UNREADABLE
            text = f"errors may go unseen: {listed(map(_why_blind, blind))}."
            yield meter.subject.result("errors", Verdict.UNKNOWN, cause, text)
    for port in in_use:
        own = (meter for meter in host.device_meters if meter.subject.place.device == port.now.id.device)
        kinds = set(port.meters[0].troubles).union(*(meter.troubles for meter in own))
        if kinds.isdisjoint((Trouble.RESENDS, Trouble.DROPS, Trouble.ERRORS)):
            text = "it has no error counter that the catalogue knows, so loss would go unseen."
            yield port.now.subject.result("errors", Verdict.UNKNOWN, Cause.NO_ERROR_COUNTERS, text)
        elif Trouble.RESENDS not in kinds:
            text = "its driver does not count resends."
            yield port.now.subject.result("resends", Verdict.SKIP, Cause.UNSUPPORTED, text)


def _why_blind(reading: Reading) -> str:
    if reading.is_saturated:
        return f"{reading.name} is stuck at its maximum"
    return f"{reading.name} could not be read {f'({reading.error})' if reading.error else 'both times'}"
