"""The QEMU command for one guest."""

from __future__ import annotations

import os
import platform
from pathlib import Path

from rdmacheck.errors import InputError, RdmacheckError

from ..spec import ACCELERATORS, ERDMA_PCI_PROFILE, Node
from .guest import Guest
from .kernel import Kernel
from .tools import find_tool

_KVM = "/dev/kvm"
_TUN = "/dev/net/tun"
_DEFAULT_MEMORY_MIB = 768
_LEAST_MEMORY_MIB = 256
_KERNEL_ARGUMENTS = (
    # Level 5 lets warnings through to the console, whose log outlives a crash.
    "console=ttyS0 loglevel=5 printk.time=1 systemd.show_status=error net.ifnames=0 "
    # A guest that a busy host starves of CPU must not report a lockup for it.
    "watchdog_thresh=60 rcupdate.rcu_cpu_stall_timeout=120 "
    # The rest only saves time; a guest holds nothing worth defending.
    "mitigations=off init_on_alloc=0 audit=0 cryptomgr.notests no_timer_check random.trust_cpu=on "
    "tsc=reliable i8042.noaux i8042.nokbd "
    # With random addresses, QEMU translates each program and library anew for every process.
    "norandmaps"
)


def check_host() -> None:
    if platform.machine() != "x86_64":
        raise RdmacheckError(f"the VM lab runs on x86-64 machines, and this one is {platform.machine()}")
    find_tool("qemu-system-x86_64")
    if not os.access(_TUN, os.R_OK | os.W_OK):
        raise RdmacheckError(f"the VM lab needs to read and write {_TUN}: sudo modprobe tun; sudo chmod 666 {_TUN}")


def choose_accelerator(wish: str | None) -> str:
    wish = wish or os.environ.get("RDMACHECK_ACCEL", "").strip().lower()
    if wish and wish not in ACCELERATORS:
        raise InputError(f"RDMACHECK_ACCEL is {wish!r}; choose from {', '.join(ACCELERATORS)}")
    if wish == "tcg":
        return wish
    if os.access(_KVM, os.R_OK | os.W_OK):
        return "kvm"
    if wish:
        raise RdmacheckError(f"KVM needs {_KVM} to be readable and writable: join the kvm group, or use --accel tcg")
    return "tcg"


def guest_memory_mib() -> int:
    text = os.environ.get("RDMACHECK_GUEST_MEMORY", "").strip() or str(_DEFAULT_MEMORY_MIB)
    if not text.isdecimal() or len(text) > 7 or int(text) < _LEAST_MEMORY_MIB:
        raise InputError(f"RDMACHECK_GUEST_MEMORY must be a number of MiB, {_LEAST_MEMORY_MIB} or more, not {text!r}")
    return int(text)


def qemu_command(node: Node, guest: Guest, kernel: Kernel, initramfs: Path, accelerator: str) -> list[str]:
    """The console goes to standard output. Writes to the disks last until QEMU ends, so over a reboot."""
    machine = {
        "kvm": "-accel kvm -cpu host -smp 2",
        # Without cx16: on QEMU 7.2, the slab allocator's CMPXCHG16B can leave an address in EFLAGS, and Linux panics.
        "tcg": "-accel tcg,tb-size=256 -cpu qemu64,+rdrand,-cx16",
    }[accelerator]
    command = [find_tool("qemu-system-x86_64"), "-name", node.name, "-m", str(guest_memory_mib()), *machine.split()]
    command += ["-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio"]
    command += ["-kernel", str(kernel.image), "-initrd", str(initramfs), "-append", _KERNEL_ARGUMENTS]
    for disk in guest.disk, kernel.modules_disk:
        command += ["-drive", f"file={str(disk).replace(',', ',,')},format=raw,if=virtio,snapshot=on"]
    taps = [node.management_port, node.data_port]
    if node.profile == ERDMA_PCI_PROFILE:
        # The card is another process, which reaches into the guest's memory and has the data port's tap.
        taps.remove(node.data_port)
        command += ["-object", f"memory-backend-memfd,id=ram,size={guest_memory_mib()}M,share=on"]
        command += ["-machine", "memory-backend=ram"]
    for port in taps:
        command += ["-netdev", f"tap,id={port},ifname={port},script=no,downscript=no"]
    for port, mac in (node.management_port, node.management_mac), (node.data_port, node.data_mac):
        command += ["-device", f"virtio-net-pci,netdev={port},mac={mac},romfile=,rx_queue_size=1024"]
    return command
