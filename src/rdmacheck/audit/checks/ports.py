"""Judge one device and its ports: link, errors and traffic."""

from collections.abc import Iterator
from dataclasses import dataclass

from rdmacheck.audit.card import AuditedPort, Card
from rdmacheck.audit.checks.bonds import check_bond
from rdmacheck.audit.checks.counters import CounterCheck, check_counters
from rdmacheck.audit.checks.history import Past
from rdmacheck.audit.checks.interfaces import InterfaceCheck
from rdmacheck.audit.checks.pastes import check_signal
from rdmacheck.audit.checks.traffic import report_traffic
from rdmacheck.audit.checks.width import check_width
from rdmacheck.audit.policy.rules import HostRules
from rdmacheck.counters.port import PortId
from rdmacheck.evidence.snapshot import Host
from rdmacheck.results import Cause, Result, Verdict
from rdmacheck.support.text import counted, in_brackets


@dataclass(slots=True)
class DeviceCheck:
    card: Card
    host: Host
    rules: HostRules
    past: Past | None
    #: The ports that the policy does not need.
    spare_ports: set[PortId]

    def findings(self) -> Iterator[Result]:
        card, earlier = self.card, self.past.card if self.past else None
        yield from self._device()
        shared = self._counter_check(card, earlier)
        shared_findings = list(shared.findings())
        yield from shared_findings
        for number, port in card.ports.items():
            before = earlier.ports.get(number) if earlier else None
            if link := self._link(port, before):
                yield link
            yield from check_width(card, port, self.rules)
            yield from check_bond(port, before, is_spare=port.id in self.spare_ports)
            yield from check_signal(port)
            if self._has_counters_to_judge(port):
                yield from self._port_counters(port, before, shared.readable_errors, shared_findings)

    def _has_counters_to_judge(self, port: AuditedPort) -> bool:
        """Where a finding already says why there are none, another is not needed."""
        if port.counters.folders or (self.host.is_pasted and port.interfaces):
            return True
        is_down_in_paste = self.host.is_pasted and port.state is not None and not port.is_active
        return not self.card.device.error and not is_down_in_paste

    def _port_counters(
        self, port: AuditedPort, before: AuditedPort | None, shared_readable: int, shared_findings: list[Result]
    ) -> Iterator[Result]:
        check, interfaces = self._counter_check(port, before), InterfaceCheck(port, before, self.rules, self.past)
        beneath = list(interfaces.findings(check.flaps))
        yield from beneath
        if self.card.driver.device_covers_ports and not check.readable_errors:
            yield from self._errors(port, shared_readable, shared_findings, beneath)
        else:
            findings = list(check.findings())
            yield from findings
            # A paste is judged on what it has, and its pass says what that was.
            readable = check.readable_errors + (interfaces.readable_errors if self.host.is_pasted else 0)
            yield from self._errors(port, readable, findings, beneath)
        yield report_traffic(check, self.host, interfaces.moved())

    def _counter_check(self, owner: Card | AuditedPort, before: Card | AuditedPort | None) -> CounterCheck:
        earlier = before.counters if before else None
        return check_counters(owner.subject, owner.counters, earlier, self.rules, self.past)

    def _device(self) -> Iterator[Result]:
        device, subject = self.card.device, self.card.subject
        if device.error:
            text = f"the device could not be read: {device.error}. Check the kernel log."
            yield subject.result("device", Verdict.UNKNOWN, Cause.UNREADABLE, text)
        elif not device.ports and not (self.host.is_pasted and device.pcie):
            yield subject.result("device", Verdict.UNKNOWN, Cause.NO_PORTS, "the device shows no port.")
        elif self.card.driver.name is None and (not self.host.is_pasted or self._has_counters_of_driver()):
            driver = f"the driver {device.driver}" if device.driver else "this device's driver"
            text = f"the catalogue does not know {driver}, so only the standard counters are judged."
            yield subject.result("catalogue", Verdict.WARN, Cause.UNKNOWN_DRIVER, text)

    def _has_counters_of_driver(self) -> bool:
        return any({"netlink", "hw_counters"} & port.counters.folders.keys() for port in self.card.ports.values())

    def _link(self, port: AuditedPort, before: AuditedPort | None) -> Result | None:
        """Its state is known, it is active, and it is no slower than in the baseline."""
        if port.state is None and self.host.is_pasted:
            return None
        if port.state is None:
            return port.subject.result("link", Verdict.WARN, Cause.NO_STATE, "the port's state cannot be read.")
        if not port.is_active:
            return self._inactive(port, was_active=before is not None and before.is_active)
        if before is None or not before.is_active or self.card.is_software:
            return None
        rate, old_rate = port.stored.rate, before.stored.rate
        if rate and old_rate and 0 < rate < old_rate:
            has_lost_lanes = port.lanes and before.lanes and port.lanes < before.lanes
            lanes = f" (from {before.lanes}X to {port.lanes}X)" if has_lost_lanes else ""
            text = f"the rate fell from {old_rate:g} to {rate:g} Gb/s{lanes} since the baseline. Check the cable."
            return port.subject.result("link", Verdict.WARN, Cause.RATE_FELL, text)
        return None

    def _inactive(self, port: AuditedPort, *, was_active: bool) -> Result:
        """It fails if it was active in the baseline, unless the policy can do without it."""
        is_spare = port.id in self.spare_ports
        text = f"the port is {port.state}{in_brackets(port.stored.phys_state)}"
        advice = "Is a subnet manager running?" if port.state == "INIT" else "Check the cable and the switch port."
        if was_active:
            text = f"{text} and was active in the baseline. {advice}"
            return port.subject.result("link", Verdict.WARN if is_spare else Verdict.FAIL, Cause.LINK_DOWN, text)
        if self.host.role and port.stored.phys_state in ("Polling", "Disabled"):
            return port.subject.result("link", Verdict.SKIP, Cause.UNUSED, f"{text}, as one with no cable is.")
        if is_spare:
            return port.subject.result("link", Verdict.SKIP, Cause.UNUSED, f"{text}, and the policy does not need it.")
        return port.subject.result("link", Verdict.WARN, Cause.INACTIVE, f"{text}. {advice}")

    def _errors(
        self, port: AuditedPort, readable: int, findings: list[Result], beneath: list[Result]
    ) -> Iterator[Result]:
        """A port passes only if its own error counters were read, and nothing was found in them or `beneath` it."""
        if refusal := port.stored.failed_sources.get("netdev"):
            text = f"the pause counters of {port.stored.netdev} cannot be read ({refusal})."
            yield port.subject.result("traffic", Verdict.WARN, Cause.UNREADABLE, text)
        if any(finding.cause is Cause.UNREADABLE for finding in findings):
            return
        if blind := self._blind_spot(port, readable):
            yield port.subject.result("errors", Verdict.UNKNOWN, *blind)
        elif not any(each.check == "errors" and each.verdict is not Verdict.SKIP for each in (*findings, *beneath)):
            scope = " that netlink gives" if self.host.source == "rdma statistic" else _pasted_scope(self.host)
            text = f"nothing to report in the {counted(readable, 'error counter')}{scope}."
            yield port.subject.result("errors", Verdict.PASS, None, text)

    def _blind_spot(self, port: AuditedPort, readable: int) -> tuple[Cause, str] | None:
        is_covered = self.host.is_pasted or (self.card.driver.device_covers_ports and readable)
        if not is_covered and not port.shows_sysfs_counters:
            mode = self.host.namespace_mode or "not known"
            return Cause.NO_COUNTERS, (
                "the port has no counters in sysfs: either its driver keeps none, or the device belongs to another"
                f" network namespace (the RDMA namespace mode is {mode}). Audit from the device's own namespace."
            )
        if not readable:
            return Cause.NO_ERROR_COUNTERS, f"the port has no error counter to judge.{_what_to_paste(self.host)}"
        if netlink := port.netlink_failure:
            return Cause.UNREADABLE, f"the device gave no statistics through netlink ({netlink})."
        standard = port.counters.folders.get("counters")
        if (
            standard is not None
            and not self.host.is_pasted
            and "link_downed" not in {*standard.values, *standard.errors}
        ):
            return Cause.UNREADABLE, "counters/ lacks its error counters, as in a copy that left out unreadable files."
        return None


def _pasted_scope(host: Host) -> str:
    return f" from {host.source}" if host.is_pasted and host.source != "perfquery" else ""


def _what_to_paste(host: Host) -> str:
    if not host.is_pasted:
        return ""
    if "perfquery" in host.source:
        return " Paste `perfquery` without -x too."
    if "iblinkinfo" in host.source or "ibqueryerrors" in host.source:
        return " Add the output of `ibqueryerrors`, with its summary."
    return " Add the output of `perfquery`, `rdma statistic` or `ethtool -S`."
