"""A port as a validation surveyed it."""

from collections.abc import Hashable
from functools import cached_property

from ansible_collections.rdmacheck.fabric.plugins.module_utils.counters.sysfs import is_link_local
from rdmacheck.catalogue import recognise
from rdmacheck.counters.port import Port, PortId
from rdmacheck.counters.readings import ABSENT, Counters, Folder, names_in
from rdmacheck.evidence.run import PortSurvey, Reading, Run


class SurveyedPort(Port):
    def __init__(self, host: str, survey: PortSurvey) -> None:
        identity, folders = survey.identity, survey.counters
        driver = recognise(names_in(folders), identity.get("driver"), identity.get("parent"), identity.get("hca_type"))
        port = PortId(host, survey.device, survey.port)
        super().__init__(port, Counters(driver, folders), survey.link.state, survey.link_layer, survey.emulated)
        self.survey = survey

    @property
    def stated_rail(self) -> Hashable:
        return self.survey.rail

    @property
    def is_iwarp(self) -> bool:
        return self.survey.identity.get("node_type") == "RNIC"

    @property
    def is_software(self) -> bool:
        """The host's own processors do its work."""
        return bool(self.emulated or self.survey.identity.get("parent"))

    @property
    def network_kind(self) -> Hashable:
        return self.link_layer, self.is_iwarp

    @property
    def is_usable(self) -> bool:
        return self.is_active and self.survey.error is None and self.why_no_queue_pairs is None

    @property
    def why_no_queue_pairs(self) -> str | None:
        """Why this port cannot run our traffic at all, where that is in its nature."""
        if self.survey.manages_switches:
            return "it manages this host's NVLink switches, and reaches no other host"
        if self.is_iwarp and not self.survey.addresses:
            return "it is an iWARP port, which connects by IP address, and the run found none on its interface"
        return self.can.why_no_queue_pairs

    @property
    def has_byte_counters(self) -> bool:
        return self.counters.traffic("tx_bytes") is not ABSENT

    @property
    def has_pma(self) -> bool:
        folder = self.survey.counters.get("counters")
        return folder is not None and (bool(folder.values) or set(folder.errors.values()) != {"unsupported"})

    def subnet(self, ip: int) -> str | None:
        """None where it is not known. A link-local one is the same on every network, so it says nothing."""
        gid = self.survey.gids.get(str(ip))
        return None if gid is None or is_link_local(gid.gid) else gid.subnet

    def is_tagged(self, ip: int) -> bool:
        return self.has_address(ip) and self.survey.gids[str(ip)].is_tagged

    def has_address(self, ip: int) -> bool:
        return str(ip) in self.survey.gids

    def why_no_cm(self, ip: int) -> str | None:
        """Why rdma_cm cannot serve this port, as far as the survey shows."""
        if self.is_daemon:
            return "rdmacheck's own traffic does not use rdma_cm on an emulated device"
        if self.is_infiniband and str(ip) not in self.survey.addresses:
            return f"on InfiniBand, rdma_cm needs an IPv{ip} address on the port's IPoIB interface"
        return None

    @cached_property
    def ip_versions(self) -> list[int]:
        """The versions to send by. A link-local address counts only on a port that has no other."""
        gids = {int(version): entry.gid for version, entry in self.survey.gids.items()}
        return sorted([version for version, gid in gids.items() if not is_link_local(gid)] or gids)

    def counters_at(self, reading: Reading) -> Counters:
        """The whole of a reading, which stores only what differs from the survey."""
        folders = {}
        for name, folder in reading.folders.items():
            values = self.survey.counters.get(name, Folder()).values | folder.values
            for unreadable in folder.errors:
                values.pop(unreadable, None)
            folders[name] = Folder(values, folder.errors)
        return Counters(self.driver, folders)


def ports_of(run: Run) -> dict[PortId, SurveyedPort]:
    ports = (SurveyedPort(host, survey) for host, evidence in run.hosts.items() for survey in evidence.ports)
    return {port.id: port for port in ports}
