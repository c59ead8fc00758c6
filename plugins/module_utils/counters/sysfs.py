"""Read RDMA devices from sysfs, or from a copy of it.

Every attribute is optional and is read once: a failed read is recorded, never retried and never taken for zero.
"""

from __future__ import annotations

import errno
import os

from ..support.emulated import emulation
from ..support.light_typing import Any, Callable, Iterable

COUNTER_FOLDERS = ("counters", "counters_ext", "hw_counters")

_PAGE = 4096
_IPV4_PREFIX = "0000:0000:0000:0000:0000:ffff:"
_EMPTY_GIDS = ("0000:" * 7 + "0000", "fe80:" + "0000:" * 6 + "0000")
_IDENTITY_FILES = {
    "node_guid": "node_guid",
    "sys_image_guid": "sys_image_guid",
    "firmware": "fw_ver",
    "board_id": "board_id",
    "hca_type": "hca_type",
    "parent": "parent",
}


def _read(path: str) -> str:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, _PAGE).decode("utf-8", "replace").strip("\ufeff\0 \t\r\n")
    finally:
        os.close(descriptor)


def read_attribute(directory: str, name: str) -> str | None:
    """The file's text, or None where it is missing, empty or unreadable."""
    try:
        return _read(directory + "/" + name) or None
    except OSError:
        return None


def _entries(directory: str) -> list[str]:
    try:
        return sorted(os.listdir(directory))
    except OSError:
        return []


def _numbered(directory: str) -> list[str]:
    return sorted((name for name in _entries(directory) if name.isascii() and name.isdigit()), key=int)


def _integer(text: str | None) -> int | None:
    try:
        return int(text or "", 0)
    except ValueError:
        return None


def gigabits(text: str | None) -> float | None:
    """`2.5 Gb/sec (1X SDR)` gives 2.5."""
    number, unit, _unused = (text or "").lower().partition("gb")
    return float(number) if unit and number.strip().replace(".", "", 1).isdecimal() else None


def lanes(text: str | None) -> int | None:
    """`200 Gb/sec (4X HDR)` gives 4."""
    number, unit, _unused = (text or "").lower().partition("(")[2].partition("x")
    return int(number) if unit and number in ("1", "2", "4", "8", "12") else None


def _label(text: str | None) -> str | None:
    """`4: ACTIVE` gives `ACTIVE`."""
    return text.rpartition(":")[2].strip() if text else None


def error_name(error: OSError) -> str:
    return errno.errorcode.get(error.errno or 0, "EIO")


def _device_path(name: str, root: str) -> str:
    return os.path.join(root, "class/infiniband", name)


def list_devices(root: str = "/sys") -> list[str]:
    """The names of the RDMA devices. Nothing is read from any of them."""
    return [name for name in _entries(_device_path("", root)) if not name.startswith(".")]


def read_counters(directory: str) -> dict[str, Any]:
    """One folder of counters, as `{"values": {name: int}, "errors": {name: reason}}`.

    A reason is an errno's name, `unsupported` (the file says N/A) or `invalid` (it holds no number).
    A folder with the setting `lifespan` also gives `"lifespan": milliseconds`.
    """
    folder: dict[str, Any] = {"values": {}, "errors": {}}
    for name in _entries(directory):
        if name == "lifespan":
            folder["lifespan"] = _integer(read_attribute(directory, name))
            continue
        if name.startswith("."):
            continue
        _add_counter(folder, directory + "/" + name, str)
    return folder


def read_named_counters(directory: str, files: Iterable[str], extract: Callable[[str], str] = str) -> dict[str, Any]:
    """Those of the files that exist, as `read_counters` gives a folder. `extract` finds the number in a file's text."""
    folder: dict[str, Any] = {"values": {}, "errors": {}}
    for file in files:
        if os.path.lexists(directory + "/" + file):
            _add_counter(folder, directory + "/" + file, extract)
    return folder


def _add_counter(folder: dict[str, Any], path: str, extract: Callable[[str], str]) -> None:
    name = path.rpartition("/")[2]
    try:
        text = extract(_read(path))
    except OSError as error:
        folder["errors"][name] = error_name(error)
        return
    if text.isascii() and text.isdigit() and len(text) <= 20 and int(text) < 1 << 64:
        folder["values"][name] = int(text)
    else:
        folder["errors"][name] = "unsupported" if text.upper().startswith("N/A") else "invalid"


def _read_folders(directory: str) -> dict[str, Any]:
    paths = ((name, directory + "/" + name) for name in COUNTER_FOLDERS)
    return {name: read_counters(path) for name, path in paths if os.path.isdir(path)}


def read_port_counters(device: str, port: int | str, root: str = "/sys") -> dict[str, Any]:
    """The counter folders that the port has, by name, each as `read_counters` gives it."""
    return _read_folders(f"{_device_path(device, root)}/ports/{port}")


def _read_gids(directory: str) -> list[dict[str, Any]]:
    gids = []
    for index in _numbered(directory + "/gids"):
        gid = read_attribute(directory, "gids/" + index)
        if gid and gid not in _EMPTY_GIDS:
            gids.append(
                {
                    "index": int(index),
                    "gid": gid,
                    "type": read_attribute(directory, "gid_attrs/types/" + index),
                    "netdev": read_attribute(directory, "gid_attrs/ndevs/" + index),
                }
            )
    return gids


def _bus_netdev(device_path: str, port: str) -> str | None:
    """The interface on the same bus device, for ports whose GIDs name none: IPoIB, iWARP, or a link that is down."""
    for name in _entries(device_path + "/device/net"):
        directory = f"{device_path}/device/net/{name}"
        is_child = read_attribute(directory, "parent") is not None
        if not is_child and (_integer(read_attribute(directory, "dev_port")) or 0) == int(port) - 1:
            return name
    return None


def _read_port(device_path: str, port: str, root: str, parent: str | None) -> dict[str, Any]:
    directory = f"{device_path}/ports/{port}"
    gids = _read_gids(directory)
    netdev = parent or next((gid["netdev"] for gid in gids if gid["netdev"]), None) or _bus_netdev(device_path, port)
    link_layer, rate = read_attribute(directory, "link_layer"), read_attribute(directory, "rate")
    # Traffic leaves by the interface of its GID, and a VLAN has an MTU of its own.
    sender = (choose_gid({"gids": gids, "link_layer": link_layer}) or {}).get("netdev") or netdev
    return {
        "state": _label(read_attribute(directory, "state")),
        "phys_state": _label(read_attribute(directory, "phys_state")),
        "rate": gigabits(rate),
        "width": lanes(rate),
        "link_layer": link_layer,
        "lid": _integer(read_attribute(directory, "lid")),
        "netdev": netdev,
        "mtu": _integer(read_attribute(f"{root}/class/net/{sender}", "mtu")) if sender else None,
        "lifespan": _integer(read_attribute(directory, "hw_counters/lifespan")),
        "gids": gids,
    }


def _link_name(path: str) -> str | None:
    try:
        return os.path.basename(os.readlink(path).rstrip("/"))
    except OSError:
        return None


def read_bus_identity(name: str, root: str = "/sys") -> dict[str, Any]:
    """What the bus says of a device. The RDMA driver is not asked anything."""
    path = _device_path(name, root) + "/device"
    # A copied tree often keeps the uevent file and loses the links.
    uevent = dict(line.partition("=")[::2] for line in (read_attribute(path, "uevent") or "").splitlines())
    address = uevent.get("PCI_SLOT_NAME") or _link_name(path) or ""
    return {
        "driver": _link_name(path + "/driver") or uevent.get("DRIVER"),
        "pci": address if address.count(":") == 2 and address[-2:-1] == "." else None,
        "virtual_function": os.path.lexists(path + "/physfn"),
    }


def list_netdevs(name: str, root: str = "/sys") -> list[str]:
    """The interfaces on the device's bus device, or a software device's parent."""
    path = _device_path(name, root)
    parent = read_attribute(path, "parent")
    return [parent] if parent else _entries(path + "/device/net")


def read_device(name: str, root: str = "/sys", counters: bool = True) -> dict[str, Any]:
    """A device's identity and ports as plain JSON. `rate` is in Gb/s, and `driver` is the bus driver's name."""
    path = _device_path(name, root)
    device: dict[str, Any] = {key: read_attribute(path, file) for key, file in _IDENTITY_FILES.items()}
    device.update(read_bus_identity(name, root))
    device["node_type"] = _label(read_attribute(path, "node_type"))
    device["emulated"] = emulation(name, root)
    device["ports"] = {port: _read_port(path, port, root, device["parent"]) for port in _numbered(path + "/ports")}
    if counters:
        add_counters(device, name, root)
    return device


def add_counters(device: dict[str, Any], name: str, root: str = "/sys") -> None:
    """Give a device that was read without counters, and each of its ports, a `counters` key."""
    device["counters"] = _read_folders(_device_path(name, root))
    for number, port in device["ports"].items():
        port["counters"] = read_port_counters(name, number, root)


def is_link_local(gid: str) -> bool:
    return gid.startswith(("fe8", "fe9", "fea", "feb", _IPV4_PREFIX + "a9fe:"))


def choose_gid(port: dict[str, Any], ip_version: int | None = None) -> dict[str, Any] | None:
    """The entry of `port["gids"]` to send from, or None where the port has no address of that IP version.

    Routable comes before link-local, RoCE v2 before v1, and, with no version given, IPv4 before IPv6.
    InfiniBand has no IP version and uses its first GID.
    """
    gids: list[dict[str, Any]] = port["gids"]
    if port.get("link_layer") == "InfiniBand":
        return gids[0] if gids else None

    def version(entry: dict[str, Any]) -> int:
        return 4 if entry["gid"].startswith(_IPV4_PREFIX) else 6

    return min(
        (entry for entry in gids if ip_version in (None, version(entry))),
        key=lambda entry: (is_link_local(entry["gid"]), entry["type"] != "RoCE v2", version(entry), entry["index"]),
        default=None,
    )
