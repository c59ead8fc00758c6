"""Publish the device as the folder of plain files that the kernel would show under /sys/class/infiniband."""

from __future__ import annotations

import contextlib
import glob
import os
import socket
from typing import Mapping

from .core.device import Device
from .core.driver import Symlink
from .errors import EmulatorError
from .netdev import GID_TABLE_SIZE, Netdev
from .places import DEVICE_FILES, SYSFS, verbs_file_name
from .runtime import RunDirectory, remove_device_folder

_PORT = "ports/1/"
_LIFESPAN = _PORT + "hw_counters/lifespan"
_DEFAULT_LIFESPAN_MS, _LONGEST_LIFESPAN_MS = 10, 10000
#: The kernel does not cache `counters/`, so those files are renewed as often as is cheap.
_PMA_SECONDS = 0.012
_STATES = {1: "DOWN", 4: "ACTIVE"}
_PHYSICAL_STATES = {2: "Polling", 3: "Disabled", 5: "LinkUp"}
_FIXED_FILES = {
    "node_type": "1: CA",
    _PORT + "cap_mask": "0x00010000",
    _PORT + "lid": "0x0",
    _PORT + "lid_mask_count": "0",
    _PORT + "link_layer": "Ethernet",
    _PORT + "pkeys/0": "0xffff",
    _PORT + "rate": "2.5 Gb/sec (1X SDR)",
    _PORT + "sm_lid": "0x0",
    _PORT + "sm_sl": "0",
}


def _file_that_fails() -> str:
    """A plain file cannot fail a read, so one that must is a link to a kernel file that does: EINVAL, or EIO."""
    speed = "/sys/devices/virtual/net/lo/speed"
    return speed if os.path.exists(speed) else "/proc/self/mem"


def _grouped(value: bytes) -> str:
    return value.hex(":", 2)


def _indexes_in_use(root: str) -> set[int]:
    indexes = set()
    for path in glob.glob(os.path.join(glob.escape(root), "*", "emulator", "index")):
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
            indexes.add(int(file.read()))
    return indexes


class Tree:
    def __init__(self, root: str, name: str, device: Device, netdev: Netdev, run: RunDirectory) -> None:
        self._path = os.path.join(root, name)
        self._device, self._netdev = device, netdev
        #: The card's place on the bus follows from it, and stays if the interface is renamed.
        self._first_netdev_name = netdev.state.name
        self._failing_file = _file_that_fails()
        self._published: dict[str, str | Symlink | None] = {}
        self._hardware_at = self._pma_at = float("-inf")
        self._hardware_due: float | None = None
        self._pma_due: float | None = None
        self._refresh_due: float | None = None
        self._lifespan_ms = self._in_whole_ticks(_DEFAULT_LIFESPAN_MS)
        self.guid = netdev.state.guid
        if not os.path.isdir(root) or not os.access(root, os.W_OK):
            raise EmulatorError(f"{root} is not a writable folder: mount a tmpfs there, or give another with --sysfs")
        if not remove_device_folder(self._path):
            raise EmulatorError(f"{self._path} exists and is not an emulated device: give another name with --device")
        self.index = run.next_device_index(_indexes_in_use(root))
        run.record_device(self._path)
        if root == SYSFS:
            run.make_verbs_file(os.path.join(DEVICE_FILES, verbs_file_name(name)))
        # The device appears all at once.
        self._folder = os.path.join(root, f".{name}.new")
        os.makedirs(os.path.join(self._folder, "emulator"), exist_ok=True)
        try:
            self._write(self._identity(name, run))
            self.publish_link()
            self.publish_counters(0.0)
            os.rename(self._folder, self._path)
        except OSError:
            remove_device_folder(self._folder)
            raise
        self._folder = self._path

    def _identity(self, name: str, run: RunDirectory) -> dict[str, str | Symlink]:
        return {
            **_FIXED_FILES,
            _LIFESPAN: str(self._lifespan_ms),
            "fw_ver": "",
            "node_desc": f"{socket.gethostname().partition('.')[0]} {name}",
            "node_guid": _grouped(self.guid),
            "sys_image_guid": _grouped(self.guid),
            "uevent": f"NAME={name}",
            "emulator/profile": self._device.profile.name,
            "emulator/socket": run.verbs_socket,
            "emulator/netlink": run.netlink_socket,
            "emulator/stock": run.stock_socket,
            "emulator/index": str(self.index),
            **self._device.driver.identity_files(self._netdev.state.name),
        }

    def publish_link(self) -> None:
        state = self._netdev.state
        logical, physical = state.port_states
        files: dict[str, str | None] = {
            _PORT + "state": f"{logical}: {_STATES[logical]}",
            _PORT + "phys_state": f"{physical}: {_PHYSICAL_STATES[physical]}",
            **self._device.driver.sysfs_files(state.name),
        }
        for index in range(GID_TABLE_SIZE * len(self._device.profile.gid_types)):
            gid, kind = self._device.gids.get(index, (bytes(16), None))
            files[f"{_PORT}gid_attrs/ndevs/{index}"] = state.name if kind else None
            files[f"{_PORT}gid_attrs/types/{index}"] = kind
            files[f"{_PORT}gids/{index}"] = _grouped(gid)
        self._write(files)

    def publish_counters(self, now: float) -> None:
        self._publish_hardware(now)
        self._publish_pma(now)

    def counters_may_have_moved(self) -> None:
        """Arrange for `renew` to publish once the files have lived their time."""
        if self._hardware_due is None:
            self._hardware_due = self._hardware_at + max(self._lifespan(), self._device.driver.tick_ms) / 1000
        if self._pma_due is None:
            self._pma_due = self._pma_at + _PMA_SECONDS

    def renew(self, now: float) -> float | None:
        """Publish what is due, and return when more will be."""
        if self._refresh_due is not None and now >= self._refresh_due:
            self._refresh_due = None
            self.counters_may_have_moved()
        if self._hardware_due is not None and now >= self._hardware_due:
            self._publish_hardware(now)
        if self._pma_due is not None and now >= self._pma_due:
            self._publish_pma(now)
        deadlines = (self._hardware_due, self._pma_due, self._refresh_due)
        return min((due for due in deadlines if due is not None), default=None)

    def _publish_hardware(self, now: float) -> None:
        values: dict[str, str | None]
        try:
            values = {name: str(value) for name, value in self._device.driver.hardware_counters().items()}
        except OSError:
            values = dict.fromkeys(self._device.driver.counter_names)
        self._write({f"{_PORT}hw_counters/{name}": text for name, text in values.items()})
        self._write(self._device.driver.bus_files(self._first_netdev_name))
        self._hardware_at, self._hardware_due = now, None
        self._refresh_due = self._device.driver.next_refresh()

    def _publish_pma(self, now: float) -> None:
        counters = self._device.driver.port_counters()
        self._write({f"{_PORT}counters/{name}": str(value) for name, value in counters.items()})
        self._pma_at, self._pma_due = now, None

    def _in_whole_ticks(self, milliseconds: int) -> int:
        tick = self._device.driver.tick_ms
        return -(-milliseconds // tick) * tick

    def _lifespan(self) -> int:
        """Take up a value that someone has written, rounded up to ticks. One that the kernel refuses is undone."""
        with open(f"{self._folder}/{_LIFESPAN}", "rb", buffering=0) as file:
            text = file.read(32).strip()
        if text.isdigit() and int(text) <= _LONGEST_LIFESPAN_MS:
            self._lifespan_ms = self._in_whole_ticks(int(text))
        # An empty file is one that is being written.
        if text and text != b"%d" % self._lifespan_ms:
            self._replace(_LIFESPAN, str(self._lifespan_ms))
        return self._lifespan_ms

    def _write(self, files: Mapping[str, str | Symlink | None]) -> None:
        """Bring files up to date. None stands for one whose read fails."""
        for name, text in files.items():
            if name not in self._published:
                os.makedirs(os.path.dirname(os.path.join(self._folder, name)), exist_ok=True)
            elif self._published[name] == text:
                continue
            self._replace(name, text)
            self._published[name] = text

    def _replace(self, name: str, text: str | Symlink | None) -> None:
        draft = f"{self._folder}/emulator/.draft"
        try:
            self._make(draft, name, text)
        except FileExistsError:
            # A failed write left it. Looking for that first would cost every file a system call.
            os.unlink(draft)
            self._make(draft, name, text)
        os.rename(draft, f"{self._folder}/{name}")

    def _make(self, draft: str, name: str, text: str | Symlink | None) -> None:
        if text is None:
            os.symlink(self._failing_file, draft)
        elif isinstance(text, Symlink):
            os.symlink(text.target, draft)
        else:
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644 if name == _LIFESPAN else 0o444)
            try:
                os.write(descriptor, os.fsencode(text) + b"\n")
            finally:
                os.close(descriptor)
