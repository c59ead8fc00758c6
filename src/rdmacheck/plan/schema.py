"""The keys of a plan, and reading one."""

import ipaddress
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from rdmacheck.errors import InputError
from rdmacheck.plan.focus import Focus
from rdmacheck.plan.paths import PathsKey
from rdmacheck.plan.workload import Size, Workload
from rdmacheck.support import hostlist
from rdmacheck.support.inputs import AnyCase, InputModel, Integer, Number, OneOrMore, parse_input
from rdmacheck.support.strict_yaml import load_yaml
from rdmacheck.support.text import suggestion

PLAN_FORMAT = 1
_MOST_ENTRIES = 10_000

Severity = Annotated[Literal["fail", "warn"], AnyCase]


class PlannedWorkload(Workload):
    """Runs between every pair of the topology, or only from one host to another."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    source: str | None = Field(None, alias="from")
    destination: str | None = Field(None, alias="to")

    @model_validator(mode="after")
    def _has_both_ends_or_neither(self) -> Self:
        if (self.source is None) != (self.destination is None):
            raise ValueError("give both 'from' and 'to', or neither")
        return self


def _multicast_address(text: str) -> str:
    try:
        address = ipaddress.ip_address(text.strip())
    except ValueError:
        raise ValueError(f"'{text:.60}' is not an IP address") from None
    if not address.is_multicast or "%" in text or getattr(address, "ipv4_mapped", None):
        raise ValueError(f"{text} is not a multicast group; use one such as 239.192.0.1 or ff05::1:1")
    if address in ipaddress.ip_network("224.0.0.0/24") or (address.version == 6 and address.packed[1] & 0xF <= 2):
        raise ValueError(f"{text} is kept for the link's own protocols; use one such as 239.192.0.1 or ff05::1:1")
    return str(address)


Hosts = Annotated[tuple[str, ...], OneOrMore, Field(max_length=_MOST_ENTRIES)]


class MulticastGroup(InputModel):
    group: Annotated[str, AfterValidator(_multicast_address)]
    count: Integer = Field(16, ge=1, le=10_000, description="Messages in each phase.")
    size: Size = Field(200, description="Bytes in a message: at least 4, for its number, and at most one packet.")
    loopback: Annotated[Literal["driver", "linux", "proposed"], AnyCase] = Field(
        "driver", description="The behaviour to demand. `driver` is what each port's driver should do."
    )
    join_seconds: Number | None = Field(
        None, ge=0, le=60, description="The wait for switches after a join or leave. Default: 1; 0.1 on Soft-RoCE."
    )
    senders: Hosts = Field((), description="Names, patterns or ranges. Default: the first members.")
    members: Hosts = Field((), description="The hosts that join. The others must get nothing. Default: all.")
    routed: bool = Field(False, description="Demand delivery between subnets too.")
    hosts_per_job: Integer | None = Field(
        None, ge=3, le=1024, description="A subnet with more hosts is dealt into overlapping jobs. Default: 16."
    )

    @model_validator(mode="after")
    def _fits_one_packet(self) -> Self:
        if not 4 <= self.size <= 4096:
            raise ValueError(f"a multicast message has 4 to 4096 bytes, not {self.size}")
        return self


class Floors(InputModel):
    bandwidth_gbps: Number | None = Field(None, gt=0, description="The least that ib_write_bw may measure.")
    latency_us: Number | None = Field(None, gt=0, description="The most that ib_send_lat may measure.")
    iterations: Integer = Field(1000, ge=5, le=10**7)
    tcp_port: Integer = Field(0, ge=0, le=65000, description="perftest's on the first rail; the next takes the next.")


# The first is small and has over 50 packets each way, so light loss shows and a hang has a known size.
_DEFAULT_WORKLOADS: tuple[dict[str, Any], ...] = (
    {"op": "send", "size": 64, "count": 128},
    {"op": "send", "size": 10_001, "count": 8, "ip": "both"},
    {"op": "send_imm", "size": 1, "count": 4},
    {"op": "write", "size": 300_002, "count": 2},
    {"op": "write_imm", "size": 4_099, "count": 4},
    {"op": "read", "size": 65_537, "count": 2},
    {"op": "fetch_add", "count": 4},
    {"op": "cmp_swap", "count": 4},
    {"transport": "uc", "size": 8_193, "count": 4},
    {"transport": "ud", "size": 255, "count": 32, "ip": "both"},
)


class Plan(InputModel):
    """An rdmacheck plan. A key that is left out keeps its default."""

    format: Literal[1] = 1
    topology: Annotated[Literal["rails", "ring", "pairs", "sample", "mesh"], AnyCase] = "rails"
    sample: Integer | None = Field(None, ge=1, description="Pairs that `sample` draws. Default: one for each host.")
    seed: Integer = Field(0, ge=0, le=2**63 - 1, description="Fixes the sample.")
    workloads: tuple[PlannedWorkload, ...] = Field(
        tuple(map(PlannedWorkload.model_validate, _DEFAULT_WORKLOADS)), max_length=_MOST_ENTRIES
    )
    multicast: tuple[MulticastGroup, ...] = Field(
        (MulticastGroup(group="239.192.47.91"), MulticastGroup(group="ff05::4791")), max_length=_MOST_ENTRIES
    )
    pma: bool = Field(True, description="Ask each port's PMA over the wire.")
    pma_route: Annotated[Literal["auto", "ud", "umad"], AnyCase] = "auto"
    pma_unavailable: Annotated[Literal["unknown", "skip"], AnyCase] | None = Field(
        None,
        description="The verdict where a node may not ask a PMA. Default: unknown; skip for an ordinary user of Slurm.",
    )
    paths: PathsKey = Field(None, description="Probe the fabric. Default: with the default workloads and topology.")
    focus: Focus | None = Field(None, description="Test only these places. `--retest` and `--peers` write it.")
    floors: Floors = Floors()
    accounting: Annotated[Literal["auto", "exact", "bounded"], AnyCase] = Field(
        "auto", description="`auto` is exact on quiet Soft-RoCE and emulated ports, and bounded on the rest."
    )
    nftables: bool = Field(False, description="Count bytes with temporary nftables counters where a port has none.")
    optional_counters: tuple[Annotated[str, AnyCase], ...] = Field(
        (), description="Enabled for the run, then put back as they were."
    )
    recovered_loss: Severity = Field("fail", description="The verdict on loss that RC recovered from.")
    mtu_mismatch: Severity = Field("fail", description="The verdict on ports whose MTUs differ.")
    traffic_class: Integer = Field(0, ge=0, le=255, description="The IP header's DSCP and ECN byte.")
    service_level: Integer = Field(0, ge=0, le=15, description="InfiniBand's SL; on RoCE, the VLAN priority.")
    pkey_index: Integer = Field(0, ge=0, le=65535, description="The partition, as an index in each port's table.")
    connect: Annotated[Literal["auto", "rdma_cm"], AnyCase] = Field(
        "auto", description="`auto` uses rdma_cm only where a port needs it: on iWARP, and for InfiniBand multicast."
    )
    ack_timeout: Integer = Field(18, ge=1, le=24, description="RC waits 4.096 us times 2 to this power for an ACK.")
    retry_count: Integer = Field(6, ge=0, le=6, description="RC resends this often before it gives up.")
    deadline: Number | None = Field(
        None, gt=0, le=7 * 86400, description="Seconds after which traffic stops. Default: grows with the plan."
    )

    @model_validator(mode="after")
    def _sample_needs_its_topology(self) -> Self:
        if self.sample is not None and self.topology != "sample":
            raise ValueError(f"'sample' has no effect on the topology {self.topology}; set 'topology: sample'")
        return self

    @model_validator(mode="after")
    def _cm_chooses_the_path(self) -> Self:
        if self.connect == "rdma_cm" and (self.service_level or self.pkey_index):
            raise ValueError("with 'connect: rdma_cm' the address decides the service level and the P_Key; drop them")
        return self

    def require_hosts(self, hosts: Sequence[str]) -> None:
        """Refuse a name that none of the run's hosts has."""
        known = set(hosts)
        for workload in self.workloads:
            for name in (workload.source, workload.destination):
                if name is not None and name not in known:
                    raise _not_among(name, hosts)
        for group in self.multicast:
            for pattern in (*group.senders, *group.members):
                if pattern not in known and not any(hostlist.matches(host, pattern) for host in hosts):
                    raise _not_among(pattern, hosts)

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


def _not_among(name: str, hosts: Sequence[str]) -> InputError:
    return InputError(f"'{name}' is not among the hosts of this run{suggestion(name, hosts)}")


def parse_plan(data: Any, source: object = "plan", folders: Sequence[Path] = ()) -> Plan:
    """Files that it names are looked for in the current folder, and then in `folders`."""
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > PLAN_FORMAT:
        raise InputError(f"{source}: plan format {data['format']} is newer than this rdmacheck reads; upgrade it")
    return parse_input(Plan, data, source, folders)


def load_plan(path: Path, folders: Sequence[Path] = ()) -> Plan:
    data = load_yaml(path)
    if data is None:
        raise InputError(f"{path}: the plan is empty; for the default plan, give none")
    return parse_plan(data, path, [path.parent, *folders])
