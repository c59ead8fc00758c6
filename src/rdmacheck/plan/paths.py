"""A plan's `paths`: how the fabric is probed, and what the site knows of it."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, IPvAnyNetwork, ValidationInfo

from rdmacheck.errors import InputError
from rdmacheck.plan.slurm_topology import load_slurm_topology
from rdmacheck.support.inputs import AnyCase, InputModel, Integer, OneOrMore
from rdmacheck.support.search import find_input


def _readable_topology(given: Path, info: ValidationInfo) -> Path:
    """Read now, so that a mistake in it shows before any host is reached. The context lists folders to look in."""
    try:
        path = find_input(given, info.context or ()).absolute()
        load_slurm_topology(path)
    except InputError as error:
        raise ValueError(str(error)) from None
    return path


class Paths(InputModel):
    enabled: bool = True
    flows: Integer = Field(16, ge=1, le=64, description="Flows each way between two ports on different leaves.")
    count: Integer = Field(64, ge=32, le=4096, multiple_of=32, description="Datagrams in a flow.")
    topology_conf: Annotated[Path, AfterValidator(_readable_topology)] | None = Field(
        None, description="Slurm's topology.conf, on the controller."
    )
    switches: dict[str, Annotated[list[IPvAnyNetwork], OneOrMore]] = Field(
        {}, description="The addresses or subnets that each switch answers traces from."
    )
    missing_link: Annotated[Literal["fail", "warn"], AnyCase] = Field(
        "fail", description="The verdict on an uplink that routes avoid."
    )
    unrouted_rails: Annotated[Literal["auto", "pass", "fail"], AnyCase] = Field(
        "auto", description="The verdict on rails that cannot reach each other. `auto` warns if other rails can."
    )


def _spelled_out(value: Any) -> Any:
    return {"enabled": value} if isinstance(value, bool) else value


#: `true`, `false` or the settings. None leaves the choice to the rest of the plan.
PathsKey = Annotated[Paths | None, BeforeValidator(_spelled_out)]
