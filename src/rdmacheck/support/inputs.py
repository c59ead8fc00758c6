"""Validate what users type, with errors that give the place of the fault and a suggestion."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from rdmacheck.errors import InputError
from rdmacheck.support.text import printable, suggestion

_MOST_ERRORS = 10


def _fold(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number is needed here, not true or false")
    return value


#: Annotate a choice with this to accept it in any letter case.
AnyCase = BeforeValidator(_fold)
#: Annotate a list with this to accept one text in its place.
OneOrMore = BeforeValidator(_as_list)
Integer = Annotated[int, BeforeValidator(_refuse_boolean)]
Number = Annotated[float, BeforeValidator(_refuse_boolean)]


class InputModel(BaseModel):
    """Keys may be in any letter case, with `-` for `_`. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _normalise_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        normalised = {}
        for key, value in data.items():
            name = str(key).strip().lower().replace("-", "_")
            if name not in known:
                hint = suggestion(name, known) or f"; the keys are {', '.join(known)}"
                raise ValueError(f"unknown key '{key}'{hint}")
            if name in normalised:
                raise ValueError(f"the key '{name}' appears twice")
            normalised[name] = value
        return normalised


Model = TypeVar("Model", bound=BaseModel)


def parse_input(model: type[Model], data: Any, source: object, context: object = None) -> Model:
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        lines = [f"{source}: {_describe(details)}" for details in error.errors()[:_MOST_ERRORS]]
        raise InputError("\n".join(lines)) from None
    except UnicodeEncodeError as error:
        # pydantic cannot carry a message that quotes an argument which was not UTF-8.
        raise InputError(f"{source}: {printable(error.object)}") from None


def _describe(error: ErrorDetails) -> str:
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
    if error["type"] == "value_error":
        problem = error["msg"].removeprefix("Value error, ")
    elif error["type"] == "missing":
        problem = "this key is needed"
    else:
        wanted = {"model_type": "keys with values are needed here", "tuple_type": "a list is needed here"}
        problem = f"{wanted.get(error['type'], error['msg'].replace('Input should', 'it should'))}"
        problem += f", not {error['input']!r:.60}"
    return f"{place}: {problem}" if place else problem
