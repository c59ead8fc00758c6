"""Judge the counters of the Ethernet interfaces under a port, which see flaps and bad frames that RDMA's may miss."""

from collections.abc import Iterator
from dataclasses import replace

from rdmacheck.audit.card import AuditedPort
from rdmacheck.audit.checks.counters import CounterCheck, check_counters
from rdmacheck.audit.checks.history import Past
from rdmacheck.audit.facts import OneCounter
from rdmacheck.audit.policy.rules import HostRules
from rdmacheck.counters.readings import Counters
from rdmacheck.evidence.snapshot import Interface
from rdmacheck.results import Cause, Result, Verdict


class InterfaceCheck:
    def __init__(self, port: AuditedPort, before: AuditedPort | None, rules: HostRules, past: Past | None) -> None:
        self._port, self._rules, self._past = port, rules, past
        self._earlier = before.interfaces if before else {}
        self._checks = {name: self._check(name, interface) for name, interface in port.interfaces.items()}

    def findings(self, port_flaps: int) -> Iterator[Result]:
        """`port_flaps` were judged by the port's own counter, and are not reported a second time."""
        yield from self._unseen()
        for name, check in self._checks.items():
            yield from self._refused(name, check)
            for finding in check.findings():
                if finding.cause is not Cause.LINK_FLAP or (finding.require(OneCounter).delta or 0) > port_flaps:
                    yield finding

    @property
    def readable_errors(self) -> int:
        return sum(check.readable_errors for check in self._checks.values())

    def moved(self) -> dict[str, int]:
        """The growth of each counter that moved, as `interface/folder/name`."""
        moved: dict[str, int] = {}
        for name, check in self._checks.items():
            moved |= {f"{name}/{path}": delta for path, delta in check.moved().items()}
        return moved

    def _check(self, name: str, interface: Interface) -> CounterCheck:
        subject, now = replace(self._port.subject, interface=name), Counters(self._port.driver, interface.counters)
        earlier = self._in_baseline(name)
        if earlier is None or self._past is None:
            return check_counters(subject, now, None, self._rules, None)
        # An interface may outlive its RDMA device, or be made again without it.
        past = replace(self._past, restarted=self._past.rebooted or interface.ifindex != earlier.ifindex)
        return check_counters(subject, now, Counters(self._port.driver, earlier.counters), self._rules, past)

    def _in_baseline(self, name: str) -> Interface | None:
        """A port's only interface is the same one under any name."""
        if len(self._earlier) == len(self._port.interfaces) == 1 and self._port.stored.bond is None:
            return next(iter(self._earlier.values()))
        return self._earlier.get(name)

    def _unseen(self) -> Iterator[Result]:
        port = self._port
        if port.stored.interfaces is None or any(check.readings for check in self._checks.values()):
            return
        text = f"sysfs shows no counters for {port.stored.netdev}, so its flaps and CRC errors are not judged."
        if self._earlier and not port.interfaces:
            yield port.subject.result("errors", Verdict.WARN, Cause.UNREADABLE, f"{text} The baseline has them.")
        else:
            yield port.subject.result("errors", Verdict.SKIP, Cause.UNSUPPORTED, text)

    def _refused(self, name: str, check: CounterCheck) -> Iterator[Result]:
        if refusal := self._port.interfaces[name].failed_sources.get("ethtool"):
            text = f"its driver's statistics cannot be read ({refusal}), so FEC errors, discards and pauses go unseen."
            yield check.subject.result("errors", Verdict.WARN, Cause.UNREADABLE, text)
