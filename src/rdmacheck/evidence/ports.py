"""A surveyed port, with what the driver catalogue says about it."""

from functools import cached_property
from typing import Any

import msgspec

from rdmacheck import catalogue
from rdmacheck.evidence.run import PortId, PortSurvey, Reading, Run

_LINK_LOCAL = ("fe8", "fe9", "fea", "feb", "0000:0000:0000:0000:0000:ffff:a9fe:")


class Port:
    def __init__(self, host: str, survey: PortSurvey) -> None:
        self.id = PortId(host, survey.device, survey.port)
        self.survey = survey

    def __str__(self) -> str:
        return str(self.id)

    @cached_property
    def surveyed_counters(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self.survey.counters))

    @cached_property
    def driver(self) -> catalogue.Driver:
        return catalogue.recognise({**self.survey.identity, "ports": {"1": {"counters": self.surveyed_counters}}})

    @property
    def is_active(self) -> bool:
        return self.survey.link.state == "ACTIVE"

    @property
    def is_usable(self) -> bool:
        return self.is_active and self.survey.error is None and self.lacks_queue_pairs is None

    @property
    def lacks_queue_pairs(self) -> str | None:
        """Why this port cannot run our traffic at all, where that is in its nature."""
        if self.survey.identity.get("node_type") == "RNIC":
            return "it is an iWARP port, whose queue pairs connect only through a connection manager"
        return "EFA has no RC queue pairs" if self.driver.name == "efa" else None

    @property
    def is_infiniband(self) -> bool:
        return self.survey.link_layer == "InfiniBand"

    @property
    def counts_exactly(self) -> bool:
        """Its counters are known to count whole IP datagrams, and it acknowledges as rxe does."""
        return self.driver.name == "rxe" or self.survey.emulated is not None

    @property
    def has_byte_counters(self) -> bool:
        return catalogue.traffic(self.driver, self.surveyed_counters)["tx_bytes"].reason != "absent"

    @property
    def has_pma(self) -> bool:
        folder = self.survey.counters.get("counters")
        return folder is not None and (bool(folder.values) or set(folder.errors.values()) != {"unsupported"})

    @property
    def ip_versions(self) -> list[int]:
        """The versions to send by. A link-local address counts only on a port that has no other."""
        gids = {int(version): entry.gid for version, entry in self.survey.gids.items()}
        return sorted([version for version, gid in gids.items() if not gid.startswith(_LINK_LOCAL)] or gids)

    def counters_at(self, reading: Reading) -> dict[str, Any]:
        """The whole of a reading, which stores only what differs from the survey."""
        folders = {}
        for name, folder in reading.folders.items():
            surveyed = self.survey.counters[name].values if name in self.survey.counters else {}
            values = {key: value for key, value in {**surveyed, **folder.values}.items() if key not in folder.errors}
            folders[name] = {"values": values, "errors": folder.errors}
        return folders


def ports_of(run: Run) -> dict[PortId, Port]:
    ports = (Port(host, survey) for host, evidence in run.hosts.items() for survey in evidence.ports)
    return {port.id: port for port in ports}


def rails_of(run: Run, ports: dict[PortId, Port]) -> list[list[Port]]:
    """Every host's first port of a link layer, then every host's second, and so on. Fuller rails come first."""
    rails: dict[tuple[str | None, int], list[Port]] = {}
    for host, evidence in run.hosts.items():
        layers: list[str | None] = []
        for survey in evidence.ports:
            place = (survey.link_layer, layers.count(survey.link_layer))
            rails.setdefault(place, []).append(ports[PortId(host, survey.device, survey.port)])
            layers.append(survey.link_layer)
    return sorted(rails.values(), key=lambda rail: -sum(port.is_usable for port in rail))
