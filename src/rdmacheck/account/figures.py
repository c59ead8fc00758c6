"""A job's figures, for tests to assert on and for reports to show. None is unknown, which is never zero."""

from typing import Any

from msgspec import Struct

from rdmacheck.account import split
from rdmacheck.account.measured import MeasuredJob, Rail
from rdmacheck.account.meters import MeteredHost, MeteredPort
from rdmacheck.account.tally import Tally
from rdmacheck.account.troubles import Trouble
from rdmacheck.catalogue import FIGURES


class Figures(Struct, frozen=True, kw_only=True):
    #: As the RDMA ports count them: with headers, acknowledgements and resends.
    tx_bytes: int | None
    rx_bytes: int | None
    tx_packets: int | None
    rx_packets: int | None
    #: Each port's highest counter of the kind, added up over the ports that have one.
    resends: int | None = None
    drops: int | None = None
    errors: int | None = None
    pauses: int | None = None
    congestion: int | None = None
    #: For each figure that is None and of which something is known: the least it can be, and the most.
    bounds: dict[str, tuple[int, int | None]] = {}


class PortFigures(Figures, frozen=True, kw_only=True):
    host: str
    device: str
    port: int
    #: None for a port that is down on every host.
    rail: int | None
    #: The growth of every counter that moved, by the driver's name for it.
    counters: dict[str, int]


class RailFigures(Figures, frozen=True, kw_only=True):
    rail: int
    devices: str


class HostFigures(Figures, frozen=True, kw_only=True):
    ip_tx_bytes: int | None
    ip_rx_bytes: int | None
    #: The bytes of ordinary IP that each interface sent.
    interfaces: dict[str, int | None]


class JobFigures(Figures, frozen=True, kw_only=True):
    seconds: float | None
    #: What the hosts sent or what they received, whichever is more, without IP over InfiniBand.
    rdma_bytes: int | None
    ip_tx_bytes: int | None
    ip_rx_bytes: int | None
    #: Bytes sent less bytes received: above zero they left the set, and below they came into it.
    outside_bytes: int | None
    hosts: dict[str, HostFigures]
    rails: list[RailFigures]
    ports: list[PortFigures]


def figures_of(job: MeasuredJob) -> JobFigures:
    rails = {port: rail.number for rail in job.rails for port in rail.ports}
    sent, received = job.traffic("tx_bytes").exact, job.traffic("rx_bytes").exact
    return JobFigures(
        **_fields(job, rdma_bytes=job.rdma_bytes, ip_tx_bytes=job.ip_bytes("tx"), ip_rx_bytes=job.ip_bytes("rx")),
        seconds=job.seconds,
        outside_bytes=None if sent is None or received is None else sent - received,
        hosts={host.name: _of_host(host) for host in job.hosts},
        rails=[RailFigures(**_fields(rail), rail=rail.number, devices=rail.devices) for rail in job.rails],
        ports=[_of_port(port, rails.get(port)) for port in job.ports],
    )


def _of_host(host: MeteredHost) -> HostFigures:
    fields = _fields(host, ip_tx_bytes=split.ip_bytes(host, "tx"), ip_rx_bytes=split.ip_bytes(host, "rx"))
    interfaces = {name: sent.exact for name, sent in split.ip_bytes_by_interface(host, "tx").items()}
    return HostFigures(**fields, interfaces=interfaces)


def _of_port(port: MeteredPort, rail: int | None) -> PortFigures:
    counters: dict[str, int] = {}
    for meter in port.meters:
        prefix = f"{meter.subject.interface}/" if meter.subject.interface else ""
        counters |= {prefix + reading.name: delta for reading, delta in meter.rises}
    place = port.now.id
    return PortFigures(
        **_fields(port),
        host=place.host,
        device=place.device,
        port=place.port,
        rail=rail,
        counters=dict(sorted(counters.items())),
    )


def _fields(part: MeasuredJob | MeteredHost | Rail | MeteredPort, **more: Tally) -> dict[str, Any]:
    tallies = {figure: part.traffic(figure) for figure in FIGURES} | more
    tallies |= {trouble.value: part.troubles[trouble] for trouble in Trouble if trouble in part.troubles}
    inexact = {name: tally for name, tally in tallies.items() if tally.exact is None}
    bounds = {name: (tally.least, tally.most) for name, tally in inexact.items() if tally.least or tally.most}
    return {name: tally.exact for name, tally in tallies.items()} | {"bounds": bounds}
