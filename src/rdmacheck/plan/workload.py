"""A workload: so many messages of one size, by one operation on one transport."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from rdmacheck.support.inputs import AnyCase, InputModel, Integer
from rdmacheck.support.sizes import parse_size

Transport = Literal["rc", "uc", "ud"]
Operation = Literal["send", "send_imm", "write", "write_imm", "read", "fetch_add", "cmp_swap"]
PathMtu = Literal[256, 512, 1024, 2048, 4096]

ATOMICS = ("fetch_add", "cmp_swap")
OPERATIONS: dict[str, tuple[str, ...]] = {
    "rc": get_args(Operation),
    "uc": ("send", "send_imm", "write", "write_imm"),
    "ud": ("send", "send_imm"),
}
MAX_MESSAGE_BYTES = 2**31
MAX_COUNT = 10**8
_ATOMIC_BYTES = 8
_DEFAULT_BYTES = {"rc": 4096, "uc": 4096, "ud": 256}


def whole_number_if_digits(value: Any) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,9}\s*", value) else value


Size = Annotated[
    Integer,
    Field(ge=0, le=MAX_MESSAGE_BYTES),
    BeforeValidator(parse_size),
    WithJsonSchema({"type": ["integer", "string"], "minimum": 0, "maximum": MAX_MESSAGE_BYTES}),
]


class Workload(InputModel):
    transport: Annotated[Transport, AnyCase] = "rc"
    op: Annotated[Operation, AnyCase] = "send"
    size: Size | None = Field(None, description="Bytes in a message, such as 64KiB. Default: 4096; 256 on UD.")
    count: Integer = Field(10, ge=1, le=MAX_COUNT, description="Messages to send.")
    mtu: Annotated[PathMtu | None, BeforeValidator(parse_size)] = Field(
        None, description="The path MTU. Default: the largest that both ports allow."
    )
    ip: Annotated[Literal[4, 6, "any", "both"], BeforeValidator(whole_number_if_digits), AnyCase] = Field(
        "any", description="`any` is IPv4 where both ends have it, else IPv6. `both` is each that they share."
    )

    @property
    def message_bytes(self) -> int:
        if self.size is not None:
            return self.size
        return _ATOMIC_BYTES if self.op in ATOMICS else _DEFAULT_BYTES[self.transport]

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.op not in OPERATIONS[self.transport]:
            raise ValueError(f"{self.transport} has no {self.op}; it has {', '.join(OPERATIONS[self.transport])}")
        if self.op in ATOMICS and self.message_bytes != _ATOMIC_BYTES:
            raise ValueError(f"{self.op} works on {_ATOMIC_BYTES} bytes, not {self.size}; leave the size out")
        if self.transport == "ud" and self.message_bytes > (self.mtu or 4096):
            raise ValueError(oversize_datagram(self.message_bytes, self.mtu or 4096))
        return self


def oversize_datagram(size: int, mtu: int) -> str:
    return (
        f"a UD message is one packet, and {size:,} bytes do not fit an MTU of {mtu}; "
        "rxe would report success and send nothing"
    )
