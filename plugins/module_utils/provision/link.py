"""Create or remove an rxe device. Every refusal comes from planning, before the first step changes anything."""

from __future__ import annotations

import errno
import re
from typing import Any, NamedTuple

from ..netlink.rdma import NetlinkError, RdmaNetlink
from . import link_boot
from .link_firewall import FirewallPlan, firewall_plan
from .link_host import ROCE_PORT, Host, LinkError, Step, command_step, run, take_steps

_DRIVER = "rdma_rxe"
# Verbs, the connection manager and MADs for programs. A kernel may lack the last two.
_COMPANIONS = ("ib_uverbs", "rdma_ucm", "ib_umad")
# Narrower than the kernel's rules, because the names go into a unit file and firewall rules.
_DEVICE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}")
_INTERFACE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,14}")
_NETLINK_DEADLINE_S = 30
_ETHERNET, _LOOPBACK = "1", "772"

ARGUMENT_SPEC: dict[str, dict[str, Any]] = {
    "name": {"type": "str", "default": "rxe0"},
    "netdev": {"type": "str"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "persistent": {"type": "bool"},
    "firewall": {"type": "bool", "default": False},
}


class Wish(NamedTuple):
    name: str
    netdev: str | None = None
    state: str = "present"
    # None leaves the unit as it is.
    persistent: bool | None = None
    firewall: bool = False


class LinkPlan(NamedTuple):
    netdev_before: str | None
    netdev_after: str | None
    steps: list[Step]


def plan_link(wish: Wish, host: Host) -> LinkPlan:
    if not _DEVICE_NAME.fullmatch(wish.name):
        raise LinkError(f"{wish.name!r} cannot name a device: use up to 63 letters, digits, '_', '.' and '-'")
    current = host.rxe_devices().get(wish.name)
    if current is None and wish.name in host.entries("sys/class/infiniband"):
        if wish.state == "absent" and host.entries("sys/class/infiniband", wish.name, "emulator"):
            return LinkPlan(None, None, link_boot.removal_steps(host, wish.name))
        raise LinkError(
            f"{wish.name} exists and is not the kernel's rxe, so it is left alone. "
            "Choose another name or, if it is emulated, remove it with the emulator role."
        )
    if wish.state == "absent":
        return LinkPlan(current, None, _removal_steps(wish, host, current))
    netdev = wish.netdev or current or _default_interface(host)
    return LinkPlan(current, netdev, _creation_steps(wish, host, current, netdev))


def _default_interface(host: Host) -> str:
    netdev = host.default_interface()
    if netdev is None:
        raise LinkError(f"this host has no default route, so name the interface: one of {_interfaces(host)}")
    return netdev


def _interfaces(host: Host) -> str:
    return ", ".join(name for name in host.entries("sys/class/net") if host.read("sys/class/net", name, "type"))


def _creation_steps(wish: Wish, host: Host, current: str | None, netdev: str) -> list[Step]:
    _check_interface_name(netdev)
    if current != netdev:
        _check_can_create(host, netdev)
    modules = [name for name in (_DRIVER, *_COMPANIONS) if host.module_exists(name)]
    unloaded = [name for name in modules if not host.module_is_active(name)]
    steps = [command_step(f"load {', '.join(unloaded)}", "modprobe", "-a", *unloaded)] if unloaded else []
    if current not in (None, netdev):
        steps.append(_deletion(wish.name))
    if current != netdev:
        steps.append(Step(f"create {wish.name} on {netdev}", lambda: _create(wish.name, netdev)))
    firewall = firewall_plan(wish.name, netdev, True) if wish.firewall else FirewallPlan([], [])
    steps += firewall.steps
    if wish.persistent:
        text = link_boot.unit_text(wish.name, netdev, modules, firewall.boot_commands)
        steps += link_boot.install_steps(host, wish.name, netdev, text)
    elif wish.persistent is not None:
        steps += link_boot.removal_steps(host, wish.name)
    return steps


def _removal_steps(wish: Wish, host: Host, current: str | None) -> list[Step]:
    steps = [_deletion(wish.name)] if current else []
    if list(host.rxe_devices()) == [wish.name]:
        steps.append(Step(f"unload {_DRIVER}", _unload))
    netdev = current or wish.netdev
    if wish.firewall and netdev:
        _check_interface_name(netdev)
        steps += firewall_plan(wish.name, netdev, False).steps
    return steps + link_boot.removal_steps(host, wish.name)


def _check_interface_name(netdev: str) -> None:
    if not _INTERFACE_NAME.fullmatch(netdev):
        raise LinkError(f"{netdev!r} cannot name an interface: use up to 15 letters, digits, '_', '.', '+' and '-'")


def _check_can_create(host: Host, netdev: str) -> None:
    if not host.module_exists(_DRIVER):
        raise LinkError(f"kernel {host.release} has no {_DRIVER} module. {host.remedy_for_missing_rxe()}")
    kind = host.read("sys/class/net", netdev, "type").strip()
    if not kind:
        raise LinkError(f"this host has no interface {netdev}; it has {_interfaces(host)}")
    if "DEVTYPE=vlan" in host.read("sys/class/net", netdev, "uevent").split():
        raise LinkError(f"{netdev} is a VLAN. Put rxe on its parent, which then gets the VLAN's addresses too.")
    if kind not in (_ETHERNET, _LOOPBACK):
        raise LinkError(f"{netdev} is not an Ethernet interface, which rxe needs")
    for other, parent in host.rxe_devices().items():
        if parent == netdev:
            raise LinkError(f"{netdev} already has the rxe device {other}. Use that name, or remove it first.")
    holder = host.roce_port_holder()
    if holder:
        raise LinkError(
            f"{holder} listens on UDP {ROCE_PORT}, which rxe needs. "
            "Stop it; if it is rdmacheck's emulator, remove it with the emulator role."
        )


def _deletion(name: str) -> Step:
    refuse_if_held(name)

    def delete() -> None:
        refuse_if_held(name)
        try:
            with RdmaNetlink(timeout=_NETLINK_DEADLINE_S) as netlink:
                netlink.delete_link(name)
        except NetlinkError as error:
            hint = " Something unseen has it open, perhaps in a container; it will go when that lets go."
            raise LinkError(
                f"cannot delete {name}: {error.strerror}.{hint * (error.errno == errno.ETIMEDOUT)}"
            ) from None

    return Step(f"delete {name}", delete)


def refuse_if_held(name: str) -> None:
    """The kernel would wait for these processes, unkillably, instead of refusing."""
    try:
        with RdmaNetlink(timeout=_NETLINK_DEADLINE_S) as netlink:
            holders = netlink.holders(name)
    except NetlinkError as error:
        raise LinkError(f"cannot tell whether {name} is in use, so it is left alone: {error.strerror}") from None
    if holders:
        names = ", ".join(f"{holder.command} (pid {holder.pid})" for holder in holders)
        raise LinkError(f"{name} is in use by {names}, so it is left alone. Stop that and run again.")


def _create(name: str, netdev: str) -> None:
    try:
        with RdmaNetlink(timeout=_NETLINK_DEADLINE_S) as netlink:
            netlink.add_link(name, netdev)
    except NetlinkError as error:
        raise LinkError(f"the kernel refused to create {name} on {netdev}: {error.strerror}. See dmesg.") from None


def _unload() -> None:
    """Before Linux 7.1 the driver holds the RoCE port for as long as it is loaded."""
    with RdmaNetlink(timeout=_NETLINK_DEADLINE_S) as netlink:
        # In exclusive mode, unloading would destroy devices that only other network namespaces can see.
        if netlink.namespace_mode() == "shared":
            run("modprobe", "--remove", _DRIVER, check=False)


def manage_link(arguments: dict[str, Any]) -> dict[str, Any]:
    """The module's result. After a refusal it has `refusal`, and `steps` still says what was changed."""
    host = Host()
    done: list[str] = []
    try:
        plan = plan_link(Wish(**{name: arguments[name] for name in Wish._fields}), host)
        take_steps(plan.steps, done, arguments["_ansible_check_mode"])
    except LinkError as error:
        return {"steps": done, "refusal": str(error)}
    return {
        "steps": done,
        "netdev": plan.netdev_after,
        "os_family": host.family(),
        "missing": host.missing_programs(),
        "diff": {
            "before": {"netdev": plan.netdev_before, "steps": []},
            "after": {"netdev": plan.netdev_after, "steps": done},
        },
    }
