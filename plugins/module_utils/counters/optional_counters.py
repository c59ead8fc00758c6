"""List, enable and disable a port's optional counters through RDMA netlink.

The kernel's SET replaces the whole enabled set, so each change reads the set, edits it and writes it back.
"""

from __future__ import annotations

import difflib
import errno
import fcntl
import os
import time
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Callable, Iterable, Iterator, NamedTuple

from ..netlink.rdma import CounterStatus, NetlinkError, RdmaNetlink
from ..support.detached import run_detached
from .sysfs import list_devices

_LOCK_SECONDS = 10.0


class OptionalCounterError(OSError):
    """`kind` is unsupported, not_optional, unknown_name, no_permission, no_device or error."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind
        self.strerror = message

    def __str__(self) -> str:
        return str(self.strerror)


class Change(NamedTuple):
    """The names of the enabled optional counters, sorted."""

    before: list[str]
    after: list[str]


def status(device: str, port: int = 1) -> dict[str, bool]:
    """Each optional counter of the port, and whether it is enabled. Empty for a port that has none."""
    with _session(device, port) as netlink:
        return {counter.name: counter.enabled for counter in _counters(netlink, device, port) if counter.optional}


def read(device: str, port: int = 1) -> dict[str, int]:
    """The values of the enabled optional counters. A disabled counter is absent, not zero."""
    with _session(device, port) as netlink:
        enabled = _enabled(_counters(netlink, device, port))
        values = netlink.statistics(device, port) if enabled else {}
    return {name: values[name] for name in enabled if name in values}


def change(
    device: str, port: int = 1, enable: Iterable[str] = (), disable: Iterable[str] = (), dry_run: bool = False
) -> Change:
    """Enable and disable the named counters, and leave every other as it is."""
    enable, disable = set(enable), set(disable)
    turn = nullcontext() if dry_run else _locked(device)
    with _session(device, port) as netlink, turn as _held:
        counters = _counters(netlink, device, port)
        for name in sorted(enable | disable):
            _require_optional(name, counters, f"{device}/{port}")
        before = _enabled(counters)
        after = sorted((set(before) | enable) - disable)
        if after != before and not dry_run:
            numbers = {counter.name: counter.number for counter in counters}
            try:
                netlink.set_optional_counters(device, port, [numbers[name] for name in after])
            except NetlinkError:
                # The kernel does not undo a set that the driver fails halfway through.
                with suppress(NetlinkError):
                    netlink.set_optional_counters(device, port, [numbers[name] for name in before])
                raise
    return Change(before, after)


@contextmanager
def enabled_for_run(device: str, port: int, names: Iterable[str]) -> Iterator[list[str]]:
    """Enable counters for a block, and give the names of those that were off, which now start from zero.

    Only those are disabled afterwards, even if this process is killed, so what others change meanwhile stands.
    """
    names = list(names)
    plan = change(device, port, enable=names, dry_run=True) if names else Change([], [])
    added = [name for name in plan.after if name not in plan.before]
    if not added:
        yield []
        return
    with _undone_in_any_case(lambda: _disable_if_present(device, port, added)):
        change(device, port, enable=names)
        yield added


def _disable_if_present(device: str, port: int, names: list[str]) -> None:
    try:
        change(device, port, disable=names)
    except OptionalCounterError as error:
        if error.kind != "no_device":  # the setting went with the device
            raise


@contextmanager
def _undone_in_any_case(undo: Callable[[], None]) -> Iterator[None]:
    """Undo after the block. Another process does it instead if our pipe closes before we say that it is done."""
    reader, writer = os.pipe()

    def guard() -> None:
        if not os.read(reader, 1):
            undo()

    with open(reader, "rb", buffering=0), open(writer, "wb", buffering=0) as to_guard:
        run_detached(guard, reader)
        try:
            yield
        finally:
            undo()
            to_guard.write(b".")


@contextmanager
def _session(device: str, port: int) -> Iterator[RdmaNetlink]:
    # Checked here because opening the kernel's socket can load the RDMA core on a host that has no device.
    present = list_devices()
    if device not in present:
        here = ", ".join(present) or "none"
        raise OptionalCounterError("no_device", f"no RDMA device is named {device} (devices here: {here})")
    try:
        with RdmaNetlink.for_device(device) as netlink:
            yield netlink
    except NetlinkError as error:
        raise _explained(error, f"{device}/{port}") from None


def _explained(error: NetlinkError, label: str) -> OptionalCounterError:
    if error.errno in (errno.EPERM, errno.EACCES):
        return OptionalCounterError(
            "no_permission",
            f"no permission for the counters of {label}: it takes CAP_NET_ADMIN (become: true, or --sudo)",
        )
    if error.errno == errno.EOPNOTSUPP:
        return OptionalCounterError("unsupported", f"the driver of {label} does not support switching its counters")
    kind = "no_device" if error.errno in (errno.ENODEV, errno.EPROTONOSUPPORT) else "error"
    return OptionalCounterError(kind, f"{label}: {error.strerror}")


@contextmanager
def _locked(device: str) -> Iterator[None]:
    """Keep two of our changes from undoing each other. Locking the device's sysfs folder leaves no file behind."""
    with ExitStack() as stack:
        with suppress(FileNotFoundError):  # it has just gone, as netlink will say
            folder = os.open(f"/sys/class/infiniband/{device}", os.O_RDONLY)
            stack.callback(os.close, folder)
            _acquire(folder, device)
        yield


def _acquire(folder: int, device: str) -> None:
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        try:
            return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.02)
    raise OptionalCounterError("error", f"another process has kept {device} locked for {_LOCK_SECONDS:g} s")


def _counters(netlink: RdmaNetlink, device: str, port: int) -> list[CounterStatus]:
    try:
        return netlink.counter_status(device, port)
    except NetlinkError as error:
        if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):
            raise
    if not any(link.name == device and 1 <= port <= link.ports for link in netlink.devices()):
        raise OptionalCounterError("no_device", f"{device} has no port {port}")
    # The same refusal comes from a port with no counters at all, and from a kernel older than 5.16.
    return []


def _enabled(counters: list[CounterStatus]) -> list[str]:
    return sorted(counter.name for counter in counters if counter.optional and counter.enabled)


def _require_optional(name: str, counters: list[CounterStatus], label: str) -> None:
    optional = [counter.name for counter in counters if counter.optional]
    if name in optional:
        return
    if any(counter.name == name for counter in counters):
        raise OptionalCounterError("not_optional", f"{name} is not optional on {label}: it is always on")
    if not optional:
        raise OptionalCounterError(
            "unsupported", f"{label} does not support optional counters, so {name} cannot be switched"
        )
    close = difflib.get_close_matches(name.lower(), optional, n=1)
    hint = f"did you mean {close[0]}?" if close else f"its optional counters are {', '.join(optional)}"
    raise OptionalCounterError("unknown_name", f"{label} has no counter named {name}; {hint}")
