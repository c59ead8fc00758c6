"""The hosts and ports of either kind of evidence, in one form."""

from dataclasses import dataclass, field
from typing import Any, get_args

from rdmacheck.audit.card import cards_of
from rdmacheck.checks.case import Case
from rdmacheck.counters.port import PortId
from rdmacheck.counters.readings import Counters
from rdmacheck.evidence.run import Feature, Reading, Run
from rdmacheck.evidence.snapshot import Snapshot
from rdmacheck.reports.report import Report
from rdmacheck.results import HostPlace


@dataclass
class Hardware:
    #: For each host that answered and each of its ports, what is known of it, by name.
    properties: dict[HostPlace, dict[str, Any]] = field(default_factory=dict)
    #: Each port's, and each device's own, as last read.
    counters: dict[HostPlace, Counters] = field(default_factory=dict)

    def note(self, place: HostPlace, properties: dict[str, Any]) -> None:
        known = {name: value for name, value in properties.items() if value is not None}
        self.properties.setdefault(place, {}).update(known)


def hardware_of(report: Report) -> Hardware:
    """A night has both kinds, and its validation read the counters last."""
    hardware = Hardware()
    if report.snapshot:
        _add_snapshot(hardware, report.snapshot)
    if report.run:
        _add_run(hardware, report.run)
    return hardware


def _add_run(hardware: Hardware, run: Run) -> None:
    case = Case(run)
    readings = _last_readings(case)
    for name, host in run.hosts.items():
        if host.kernel:
            hardware.note(HostPlace(name), {"kernel": host.kernel})
    for port in case.ports.values():
        survey = port.survey
        properties: dict[str, Any] = {
            "driver": port.driver.name or survey.identity.get("driver"),
            "emulated": survey.emulated or "no",
            "firmware": survey.identity.get("firmware"),
            "state": survey.link.state,
            "link layer": survey.link_layer,
            "RDMA MTU": survey.active_mtu or None,
            "switch": survey.switch,
        }
        if port.is_usable:
            properties["features"] = [each for each in get_args(Feature) if each not in survey.lacks]
        hardware.note(port.id.place, properties)
        last = port.counters_at(readings[port.id]).folders if port.id in readings else {}
        # Without the counters that a plan adds for the length of a run.
        folders = {name: last.get(name, folder) for name, folder in port.counters.folders.items()}
        audited = hardware.counters.get(port.id.place, port.counters)
        hardware.counters[port.id.place] = Counters(port.driver, {**audited.folders, **folders})


def _last_readings(case: Case) -> dict[PortId, Reading]:
    readings = {}
    for job in case.run.jobs:
        for end, record in zip(job.ends, case.records_of(job), strict=True):
            if record and record.readings:
                readings[end] = record.readings[-1]
    return readings


def _add_snapshot(hardware: Hardware, snapshot: Snapshot) -> None:
    for name, host in snapshot.hosts.items():
        if not host.error:
            hardware.note(HostPlace(name), {"kernel": host.kernel})
        for card in cards_of(name, host):
            hardware.counters[HostPlace(name, card.name)] = card.counters
            for port in card.ports.values():
                properties = {
                    "driver": card.driver.name or card.device.driver,
                    "emulated": card.device.emulated or "no",
                    "firmware": card.device.firmware,
                    "state": port.state,
                    "link layer": port.link_layer,
                    "rate in Gb/s": port.stored.rate,
                    "interface MTU": port.stored.mtu,
                    "PCIe link": card.pcie_link and str(card.pcie_link),
                }
                hardware.note(port.id.place, properties)
                hardware.counters[port.id.place] = port.counters
