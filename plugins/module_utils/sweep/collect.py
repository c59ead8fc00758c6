"""Sweep the subnet of one local port. It sends only Gets, and judges nothing."""

from __future__ import annotations

import contextlib
import re
import socket
import time
from typing import Any, Mapping

from ..pma.client import check_patience
from .found import Earlier
from .umad import UmadPort
from .walk import Walk
from .window import PerformanceLane, SubnetLane, Window

SWEEP_FORMAT = 1

OPTIONS: dict[str, dict[str, Any]] = {
    "device": {"type": "str"},
    "port": {"type": "int"},
    "counter_device": {"type": "str"},
    "smp_window": {"type": "int", "default": 2},
    "pma_window": {"type": "int", "default": 32},
    "timeout": {"type": "float", "default": 0.5},
    "retries": {"type": "int", "default": 4},
    "deadline": {"type": "float", "default": 600},
    "service_level": {"type": "int", "default": 0},
    "m_key": {"type": "str", "no_log": True},
    "earlier": {"type": "dict"},
}
#: Files, which the module's action plugin reads and writes.
CONTROLLER_OPTIONS = {name: {"type": "path"} for name in ("dest", "since", "node_name_map")}
#: The kernel's queue of MADs holds 128.
_RANGES = {
    "port": (1, 254),
    "smp_window": (1, 16),
    "pma_window": (1, 100),
    "service_level": (0, 15),
    "deadline": (0.001, 86400),
}
_M_KEY = re.compile("0[xX][0-9a-fA-F]{1,16}")
#: By the model that the local adapter gives.
_SIMULATORS = {"simulator": "ibsim"}


def with_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """Raises ValueError for an option that is out of range."""
    options: dict[str, Any] = {name: spec.get("default") for name, spec in OPTIONS.items()}
    options.update((name, given[name]) for name in OPTIONS if given.get(name) is not None)
    check_patience(options["timeout"], options["retries"])
    for name, (least, most) in _RANGES.items():
        if options[name] is not None and not least <= options[name] <= most:
            raise ValueError(f"the sweep's {name} is {options[name]:g}; it must be {least:g} to {most:g}")
    if options["m_key"] and not _M_KEY.fullmatch(options["m_key"]):
        raise ValueError("the M_Key must be text: 0x and up to 16 hexadecimal digits")
    return options


def collect(given: Mapping[str, Any]) -> dict[str, Any]:
    """Raises OSError if no subnet can be reached. Trouble further out is in the record."""
    options = with_defaults(given)
    earlier = _earlier(options["earlier"])
    started = time.time()
    with contextlib.ExitStack() as handles:
        port = counter_port = handles.enter_context(contextlib.closing(UmadPort(options["device"], options["port"])))
        if options["counter_device"]:
            counter_port = handles.enter_context(contextlib.closing(UmadPort(options["counter_device"], None)))
        subnet = SubnetLane(port, options["smp_window"], int(options["m_key"] or "0", 16))
        performance = PerformanceLane(counter_port, options["pma_window"])
        window = Window(options["timeout"], options["retries"], options["deadline"])
        walk = Walk(window, subnet, performance, options["service_level"], earlier)
        found = walk.run()
        if walk.was_misled:
            found = Walk(window, subnet, performance, options["service_level"], Earlier(None)).run()
        emulated = _SIMULATORS.get(port.model())
    record = {
        "format": SWEEP_FORMAT,
        "kind": "sweep",
        "time": time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(started)) + f".{int(started % 1 * 1000):03}Z",
        "seconds": round(time.time() - started, 3),
        "origin": f"{socket.gethostname()} {port}",
        "emulated": emulated,
        "gets": {"smp": subnet.sent, "pma": performance.sent},
    }
    return {"sweep": {**record, **found}}


def _earlier(record: Mapping[str, Any] | None) -> Earlier:
    try:
        return Earlier(record)
    except (LookupError, TypeError, ValueError, AttributeError):
        raise ValueError("`earlier` must be the `sweep` that this module returned") from None
