"""The shape of a policy. Only `policy.py` loads this, and only when there is a policy, since pydantic starts slowly."""

import re
from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ansible_collections.rdmacheck.fabric.plugins.module_utils.selection import KEYS, check_selector

_RATE = re.compile(r"\s*([0-9.]+)\s*G(b|bit)?(ps|/s|/sec)?\s*(\(.*\))?\s*", re.IGNORECASE)


def _as_list(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list) else [value]


def _as_mapping(value: Any) -> Any:
    return {} if value is None else value


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _rate(value: Any) -> Any:
    match = _RATE.fullmatch(value) if isinstance(value, str) else None
    return match[1] if match else _not_boolean(value)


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
    return value


_Whole = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0)]
_Amount = Annotated[float, BeforeValidator(_not_boolean), Field(ge=0, allow_inf_nan=False)]
_Text = Annotated[str, Field(min_length=1)]
_Selectors = Annotated[list[Annotated[_Text, AfterValidator(_selector)]], BeforeValidator(_as_list)]


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class Expectation(_Model):
    devices: _Selectors = []
    ports: _Whole | None = None
    rate: Annotated[_Amount, BeforeValidator(_rate)] | None = None
    firmware: Annotated[list[Annotated[_Text, BeforeValidator(_version)]], BeforeValidator(_as_list)] = []
    mtu: _Whole | None = None


class Limit(_Model):
    max: _Whole | None = None
    per_hour: _Amount | None = None

    @model_validator(mode="before")
    @classmethod
    def _needs_a_figure(cls, value: Any) -> Any:
        if not isinstance(value, dict) or all(figure is None for figure in value.values()):
            raise ValueError("give `max`, `per_hour` or both, as in {max: 100}")
        return value


class Waiver(_Model):
    reason: _Text
    expires: Annotated[date, BeforeValidator(_date)]
    hosts: Annotated[list[_Text], BeforeValidator(_as_list)] = []
    devices: _Selectors = []
    port: _Whole | None = None
    counter: _Text | None = None
    check: Literal["host", "device", "link", "errors", "traffic", "baseline", "expect"] | None = None


class Rules(_Model):
    expect: Annotated[list[Expectation], BeforeValidator(_as_list)] = []
    limits: Annotated[dict[str, Limit], BeforeValidator(_as_mapping)] = {}
    waivers: Annotated[list[Waiver], BeforeValidator(_as_list)] = []


class Document(Rules):
    format: Literal[1] = 1
    groups: Annotated[dict[str, Rules], BeforeValidator(_as_mapping)] = {}


def keys_at(path: tuple[Any, ...]) -> list[str]:
    """The keys that may stand in the mapping at this path."""
    model: type[BaseModel] = Document
    if path[:1] == ("groups",):
        model, path = Rules, path[2:]
    if path:
        sections: dict[str, type[BaseModel]] = {"expect": Expectation, "limits": Limit, "waivers": Waiver}
        model = sections[path[0]]
    return list(model.model_fields)
