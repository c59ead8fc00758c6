"""Judge one device and its ports: link, errors and traffic."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rdmacheck.audit.checks.counters import CounterCheck
from rdmacheck.audit.checks.history import Past
from rdmacheck.audit.place import Card, Place
from rdmacheck.audit.policy.rules import HostRules
from rdmacheck.audit.readings import Growth, compare, key_of, read
from rdmacheck.audit.wording import duration
from rdmacheck.catalogue import Figure, traffic
from rdmacheck.evidence.snapshot import Folders, Host, Port
from rdmacheck.results import Result, Verdict
from rdmacheck.support.text import counted

_SYSFS_FOLDERS = {"counters", "counters_ext", "hw_counters"}


@dataclass(slots=True)
class DeviceCheck:
    card: Card
    host: Host
    rules: HostRules
    past: Past | None
    #: The ports that the policy does not need, as (device, port).
    spare_ports: set[tuple[str, str]]

    def findings(self) -> Iterator[Result]:
        device, place = self.card.device, self.card.place()
        if device.error:
            text = f"the device could not be read: {device.error}. Check the kernel log."
            yield place.result("device", Verdict.UNKNOWN, "unreadable", text)
        elif not device.ports:
            yield place.result("device", Verdict.UNKNOWN, "no-ports", "the device shows no port.")
        elif self.card.driver.name is None and self.host.source != "perfquery":
            driver = f"the driver {device.driver}" if device.driver else "this device's driver"
            text = f"the catalogue does not know {driver}, so only the standard counters are judged."
            yield place.result("catalogue", Verdict.WARN, "unknown-driver", text)
        shared = self._counter_check(place, device.counters, self.past.device.counters if self.past else None)
        shared_findings = list(shared.findings())
        yield from shared_findings
        for number, port in device.ports.items():
            before = self.past.device.ports.get(number) if self.past else None
            yield from self._link(number, port, before)
            if port.counters or not device.error:
                check = self._counter_check(self.card.place(number), port.counters, before.counters if before else None)
                if self.card.driver.device_covers_ports and not _readable_errors(check):
                    yield from self._errors(check.place, port, _readable_errors(shared), shared_findings)
                else:
                    findings = list(check.findings())
                    yield from findings
                    yield from self._errors(check.place, port, _readable_errors(check), findings)
                yield self._traffic(check, port)

    def _counter_check(self, place: Place, now: Folders, before: Folders | None) -> CounterCheck:
        readings = read(self.card.driver, now)
        if before is None or self.past is None or self.past.swapped:
            return CounterCheck(place, readings, self.rules, Growth(), None)
        growth = compare(readings, read(self.card.driver, before), restarted=self.past.restarted)
        return CounterCheck(place, readings, self.rules, growth, self.past)

    def _link(self, number: str, port: Port, before: Port | None) -> Iterator[Result]:
        """An inactive port fails if it was active in the baseline, unless the policy can do without it."""
        place = self.card.place(number)
        is_spare = (self.card.name, number) in self.spare_ports
        if port.state is None:
            if not self.host.is_pasted:
                yield place.result("link", Verdict.WARN, "no-state", "the port's state cannot be read.")
        elif not port.is_active:
            text = f"the port is {port.state}" + (f" ({port.phys_state})" if port.phys_state else "")
            advice = "Is a subnet manager running?" if port.state == "INIT" else "Check the cable and the switch port."
            if before and before.is_active:
                verdict = Verdict.WARN if is_spare else Verdict.FAIL
                yield place.result("link", verdict, "link-down", f"{text} and was active in the baseline. {advice}")
            elif is_spare:
                yield place.result("link", Verdict.SKIP, "unused", f"{text}, and the policy does not need it.")
            else:
                yield place.result("link", Verdict.WARN, "inactive", f"{text}. {advice}")
        elif before and before.is_active and not self.card.is_software and 0 < (port.rate or 0) < (before.rate or 0):
            text = f"the rate fell from {before.rate:g} to {port.rate:g} Gb/s since the baseline. Check the cable."
            yield place.result("link", Verdict.WARN, "rate-fell", text)

    def _errors(self, place: Place, port: Port, readable: list[str], findings: list[Result]) -> Iterator[Result]:
        """A port passes only if error counters were read and nothing was found."""
        if port.failed_sources.get("netdev"):
            text = f"the pause counters of {port.netdev} cannot be read ({port.failed_sources['netdev']})."
            yield place.result("traffic", Verdict.WARN, "unreadable", text)
        if any(finding.cause == "unreadable" for finding in findings):
            return
        if blind := self._blind_spot(port, readable):
            yield place.result("errors", Verdict.UNKNOWN, *blind)
        elif not any(finding.check == "errors" and finding.verdict is not Verdict.SKIP for finding in findings):
            scope = " that netlink gives" if self.host.source == "rdma statistic" else ""
            text = f"nothing to report in the {counted(len(readable), 'error counter')}{scope}."
            yield place.result("errors", Verdict.PASS, None, text)

    def _blind_spot(self, port: Port, readable: list[str]) -> tuple[str, str] | None:
        is_covered = self.host.is_pasted or (self.card.driver.device_covers_ports and readable)
        if not is_covered and _SYSFS_FOLDERS.isdisjoint(port.counters):
            mode = self.host.namespace_mode or "not known"
            return "no-counters", (
                "the port has no counters in sysfs: either its driver keeps none, or the device belongs to another"
                f" network namespace (the RDMA namespace mode is {mode}). Audit from the device's own namespace."
            )
        if not readable:
            hint = " Paste `perfquery` without -x too." if self.host.source == "perfquery" else ""
            return "no-error-counters", f"the port has no error counter to judge.{hint}"
        netlink = port.failed_sources.get("netlink")
        # Old kernels refuse the request. But silence means a stuck driver, and an emulator's files may be stale.
        if netlink == "ETIMEDOUT" or (netlink and self.card.device.emulated):
            return "unreadable", f"the device gave no statistics through netlink ({netlink})."
        standard = port.counters.get("counters")
        if standard is not None and "link_downed" not in {*standard["values"], *standard["errors"]}:
            return "unreadable", "counters/ lacks its error counters, as in a copy that left out unreadable files."
        return None

    def _traffic(self, check: CounterCheck, port: Port) -> Result:
        figures = traffic(self.card.driver, port.counters)
        details: dict[str, Any] = {name: figure.value for name, figure in figures.items()}
        details["sources"] = {name: figure.source for name, figure in figures.items()}
        tx, rx = figures["tx_bytes"], figures["rx_bytes"]
        moved = {name: _moved(figure, check.growth) for name, figure in figures.items()}
        if check.past:
            deltas = {check.readings[key].path: delta for key, delta in check.growth.deltas.items() if delta}
            details["since_baseline"] = {"seconds": check.past.seconds, **moved, "counters": deltas}
        if tx.value is None or rx.value is None:
            return self._no_bytes(check.place, tx if tx.value is None else rx, details)
        text = f"sent {tx.value:,} and received {rx.value:,} bytes"
        if check.past and moved["tx_bytes"] is not None and moved["rx_bytes"] is not None:
            window = "" if check.past.seconds is None else f" in {duration(check.past.seconds)}"
            text = f"sent {moved['tx_bytes']:,} and received {moved['rx_bytes']:,} bytes{window} since the baseline"
        sources = f"{tx.source} and {rx.source}"
        summary = f"bytes are counted by {sources}"
        return check.place.result("traffic", Verdict.PASS, None, f"{text}, by {sources}.", summary, **details)

    def _no_bytes(self, place: Place, figure: Figure, details: dict[str, Any]) -> Result:
        if figure.reason in ("absent", "unsupported"):
            where = f"{self.host.source} shows" if self.host.is_pasted else "the port has"
            text = f"bytes are unknown: {where} no byte counter."
            return place.result("traffic", Verdict.SKIP, "unsupported", text, **details)
        if figure.reason == "saturated":
            text = f"bytes are unknown: {figure.counters[0][1]} is stuck at its maximum."
            return place.result("traffic", Verdict.WARN, "saturated", text, **details)
        text = f"bytes are unknown: {figure.source} cannot be read ({figure.reason})."
        return place.result("traffic", Verdict.WARN, "unreadable", text, **details)


def _readable_errors(check: CounterCheck) -> list[str]:
    return [reading.name for reading in check.readings.values() if reading.value is not None and reading.is_error]


def _moved(figure: Figure, growth: Growth) -> int | None:
    keys = [key_of(folder, name) for folder, name in figure.counters]
    if figure.value is None or not all(key in growth.deltas for key in keys):
        return None
    return sum(growth.deltas[key] for key in keys) * figure.scale
