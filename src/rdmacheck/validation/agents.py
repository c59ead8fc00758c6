"""What the controller and a node's agent say to each other."""

import functools
import ipaddress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

from rdmacheck.engine.fleet import Fleet, NodeFunction
from rdmacheck.errors import InputError
from rdmacheck.evidence.run import HostEvidence, Link, PortSurvey, Record

SURVEY = NodeFunction("agent.process:survey", "rdma_traffic")
START = NodeFunction("agent.process:start", "rdma_traffic")
CONTROL = NodeFunction("agent.remote:control", "rdma_traffic")

#: Agents give up a peer that is silent for this long.
PEER_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class HostSettings:
    devices: list[str]
    gids: list[str]
    #: By `DEVICE` or `DEVICE/PORT`.
    switches: dict[str, str]
    address: str | None
    tcp_port: int

    @classmethod
    def of(cls, fleet: Fleet, host: str) -> "HostSettings":
        variable = functools.partial(fleet.variable, host)
        port = str(variable("rdmacheck_agent_port") or 0)
        if not (port.isdecimal() and int(port) < 65536):
            raise InputError(f"rdmacheck_agent_port is '{port}'; it must be a TCP port, or 0 for any")
        return cls(
            _words(variable("rdmacheck_devices")),
            list(map(_subnet_or_interface, _words(variable("rdmacheck_gids")))),
            _switches(variable("rdmacheck_switches") or {}),
            variable("rdmacheck_management_address") or None,
            int(port),
        )

    @property
    def for_survey(self) -> dict[str, Any]:
        return {"devices": self.devices, "gids": self.gids}


def _words(value: Any) -> list[str]:
    if isinstance(value, list):
        return list(map(str, value))
    return str(value or "").replace(",", " ").split()


def _subnet_or_interface(word: str) -> str:
    if "/" not in word:
        return word
    try:
        return str(ipaddress.ip_network(word, strict=False))
    except ValueError:
        raise InputError(f"rdmacheck_gids has '{word}'; write a subnet like 10.1.0.0/16, or an interface") from None


def _switches(value: Any) -> dict[str, str]:
    if not isinstance(value, dict):
        raise InputError("rdmacheck_switches must give each device its switch, as in {mlx5_0: leaf1}")
    return {str(device): str(switch) for device, switch in value.items()}


class Survey(Struct):
    kernel: str
    ports: list[PortSurvey]

    def keep(self, evidence: HostEvidence, settings: HostSettings) -> None:
        """With what the inventory says of the ports."""
        evidence.kernel, evidence.ports = self.kernel, self.ports
        evidence.devices, evidence.devices_named = settings.devices, bool(settings.devices)
        matches = [[port for port in self.ports if _is_named(port, name)] for name in settings.devices]
        is_map = all(len(ports) <= 1 for ports in matches) and len(matches) > 1
        for rail, (name, ports) in enumerate(zip(settings.devices, matches, strict=True)):
            if not ports and set(name).isdisjoint("*?["):
                evidence.devices_missing.append(name)
            if ports and is_map:
                ports[0].rail = rail
        for port in self.ports:
            stated = settings.switches.get(f"{port.device}/{port.port}") or settings.switches.get(port.device)
            port.switch = stated or port.switch


def _is_named(port: PortSurvey, name: str) -> bool:
    device, _, number = name.partition("/")
    return fnmatchcase(port.device, device) and number in ("", str(port.port))


class OtherRun(Struct):
    run: str
    owner: str | None
    seconds_left: int


class Presence(Struct):
    """What an answer says of the agent itself, where it is not the one that was asked for."""

    busy: OtherRun | None = None
    absent: bool = False


class Share(Struct):
    """One host's part of a schedule."""

    host: str
    jobs: list[dict[str, Any]]
    peers: dict[str, tuple[str, int]]
    deadline: float
    peer_timeout: float
    nftables: list[str]
    optional_counters: list[str]


class Agent(Struct):
    endpoint: tuple[str, int]
    pad: str
    #: When the work that was submitted must have ended.
    busy_until: float | None = None
    #: When it stops sending and undoes its rules by itself.
    gives_up_at: float = 0.0
    #: The hosts of its latest share.
    peers: list[str] = []


class Progress(Struct):
    done: bool
    records: list[Record]
    links: list[Link]
    kernel_complaints: list[str]
    awaited: list[str] = []
