"""The shape of a policy. Only `policy.py` loads this, and only when there is a policy, since pydantic starts slowly."""

import fnmatch
import re
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from ansible_collections.rdmacheck.fabric.plugins.module_utils.counters.selection import KEYS, check_selector
from rdmacheck.support.inputs import AnyCase, InputModel, Integer, Number

_RATE = re.compile(r"\s*([0-9.]+)\s*G(b|bit)?(ps|/s|/sec)?\s*(\(.*\))?\s*", re.IGNORECASE)


def _as_list(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list) else [value]


def _as_mapping(value: Any) -> Any:
    return {} if value is None else value


def _rate(value: Any) -> Any:
    match = _RATE.fullmatch(value) if isinstance(value, str) else None
    return match[1] if match else value


def _lanes(value: Any) -> Any:
    """The tools write four lanes as 4X."""
    return value.strip().rstrip("xX") if isinstance(value, str) else value


def _version(value: Any) -> Any:
    if isinstance(value, int | float):
        raise ValueError("put the version in quotes, or YAML reads 1.70 as 1.7")
    return value


def _date(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.date()
    try:
        return value if isinstance(value, date) else datetime.fromisoformat(str(value).strip()).date()
    except ValueError:
        raise ValueError(f"'{value}' is not a date written as YYYY-MM-DD") from None


def _selector(value: str) -> str:
    check_selector(value, (*KEYS, "link_layer", "board_id"))
    key, _, pattern = value.lower().partition(":")
    if key == "link_layer" and not fnmatch.filter(("infiniband", "ethernet", "unknown"), pattern):
        raise ValueError(f"'{value}' matches no link layer; write InfiniBand or Ethernet")
    return value


_Whole = Annotated[Integer, Field(ge=0)]
_Amount = Annotated[Number, Field(ge=0)]
_Share = Annotated[Number, Field(ge=0, le=1)]
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Selectors = Annotated[list[Annotated[_Text, AfterValidator(_selector)]], BeforeValidator(_as_list)]


class LeastPcie(InputModel):
    width: _Whole
    #: In GT/s.
    speed: _Amount


class Expectation(InputModel):
    devices: _Selectors = Field(default_factory=list)
    ports: _Whole | None = None
    rate: Annotated[_Amount, BeforeValidator(_rate)] | None = None
    firmware: Annotated[list[Annotated[_Text, BeforeValidator(_version)]], BeforeValidator(_as_list)] = Field(
        default_factory=list
    )
    mtu: _Whole | None = None
    pcie: LeastPcie | None = None
    width: Annotated[_Whole, BeforeValidator(_lanes)] | None = None


class Limit(InputModel):
    min: _Whole | None = None
    max: _Whole | None = None
    per_hour: _Amount | None = None

    @model_validator(mode="before")
    @classmethod
    def _needs_a_figure(cls, value: Any) -> Any:
        if not isinstance(value, dict) or all(figure is None for figure in value.values()):
            raise ValueError("give `max`, `per_hour` or both, as in {max: 100}, or `min`")
        return value

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"`min` is {self.min} and `max` is {self.max}, so no value could pass")
        return self


class Same(InputModel):
    name: _Text
    devices: _Selectors = Field(default_factory=list)


def _bare_name(value: Any) -> Any:
    return value if isinstance(value, dict) else {"name": value}


class Waiver(InputModel):
    reason: _Text
    expires: Annotated[date, BeforeValidator(_date)]
    hosts: Annotated[list[_Text], BeforeValidator(_as_list)] = Field(default_factory=list)
    devices: _Selectors = Field(default_factory=list)
    port: _Whole | None = None
    counter: _Text | None = None
    check: Annotated[Literal["host", "device", "link", "errors", "baseline", "expect"], AnyCase] | None = None

    @model_validator(mode="after")
    def _has_no_blank_scope(self) -> Self:
        for key in ("hosts", "devices", "port", "counter", "check"):
            if key in self.model_fields_set and getattr(self, key) in (None, []):
                raise ValueError(f"`{key}` is empty, which would waive them all; fill it in, or take the key out")
        return self


class JobLimits(InputModel):
    """For `rdmacheck account`. The counts hold for each port, and the shares for the whole job."""

    max_resends: _Whole | None = None
    max_drops: _Whole | None = None
    max_errors: _Whole | None = None
    max_pauses: _Whole | None = None
    max_congestion: _Whole | None = None
    max_ip_share: _Share | None = None
    max_outside_share: _Share | None = None
    min_peer_share: _Share | None = None


class Rules(InputModel):
    job: Annotated[JobLimits, BeforeValidator(_as_mapping)] = Field(default_factory=JobLimits)
    expect: Annotated[list[Expectation], BeforeValidator(_as_list)] = Field(default_factory=list)
    limits: Annotated[dict[str, Limit], BeforeValidator(_as_mapping)] = Field(default_factory=dict)
    same: Annotated[list[Annotated[Same, BeforeValidator(_bare_name)]], BeforeValidator(_as_list)] = Field(
        default_factory=list
    )
    waivers: Annotated[list[Waiver], BeforeValidator(_as_list)] = Field(default_factory=list)


class Document(Rules):
    format: Literal[1] = 1
    groups: Annotated[dict[str, Rules], BeforeValidator(_as_mapping)] = Field(default_factory=dict)
