"""What the controller and a node's agent say to each other."""

from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from rdmacheck.engine.fleet import Fleet, NodeFunction
from rdmacheck.errors import InputError
from rdmacheck.evidence.run import Link, PortSurvey, Record

SURVEY = NodeFunction("agent.process:survey", "rdma_traffic")
START = NodeFunction("agent.process:start", "rdma_traffic")
CONTROL = NodeFunction("agent.remote:control", "rdma_traffic")


@dataclass(frozen=True)
class HostSettings:
    devices: list[str]
    address: str | None
    tcp_port: int

    @classmethod
    def of(cls, fleet: Fleet, host: str) -> "HostSettings":
        devices = fleet.variable(host, "rdmacheck_devices") or ()
        if isinstance(devices, str):
            devices = devices.replace(",", " ").split()
        port = str(fleet.variable(host, "rdmacheck_agent_port") or 0)
        if not (port.isdecimal() and int(port) < 65536):
            raise InputError(f"rdmacheck_agent_port is '{port}'; it must be a TCP port, or 0 for any")
        return cls(list(map(str, devices)), fleet.variable(host, "rdmacheck_management_address") or None, int(port))


class Survey(Struct):
    kernel: str
    ports: list[PortSurvey]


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
    #: The share that is waiting to be submitted, and when the work that was submitted must have ended.
    request: Share | None = None
    busy_until: float | None = None


class Progress(Struct):
    done: bool
    records: list[Record]
    links: list[Link]
    kernel_complaints: list[str]
