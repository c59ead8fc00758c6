"""Boot the lab's nodes as QEMU guests."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ansible_collections.rdmacheck.fabric.plugins.module_utils.support.kernel_log import console_complaints

from .. import network
from ..backend import Backend, Progress
from ..fabric import Job
from ..site import Site
from ..spec import ERDMA_PCI_PROFILE, SIW_PROFILE, LabSpec, Node, plan_nodes
from . import erdma_card, qemu
from .built_drivers import ERDMA, driver_files
from .choice import choose_kernel
from .guest import cached_guest, host_mirror
from .initramfs import Entry, build_initramfs
from .kernel import Kernel
from .soft_iwarp import siw_files

# A guest that is starved of CPU must find its packets waiting, not dropped.
_TAP_QUEUE_PACKETS = 20000
#: What the guests of a profile need beyond the image.
_DEVICE_FILES: dict[str, Callable[[Kernel, str, Progress], dict[str, Entry]]] = {
    SIW_PROFILE: siw_files,
    ERDMA_PCI_PROFILE: partial(driver_files, ERDMA),
}


class VmBackend(Backend):
    def prepare(self, spec: LabSpec, progress: Progress) -> None:
        qemu.check_host()
        qemu.guest_memory_mib()
        profiles = {node.profile for node in plan_nodes(spec)}
        # The card takes each doorbell as one write of 8 bytes, which only software emulation is known to give it.
        self._accelerator = qemu.choose_accelerator("tcg" if ERDMA_PCI_PROFILE in profiles else spec.accel)
        # The kernel comes first, so that a mistake in --kernel does not cost a guest build.
        self._kernel = choose_kernel(spec.kernel, lambda: host_mirror() or cached_guest(progress).mirror, progress)
        self._guest = cached_guest(progress)
        self._device_files = {
            profile: files(self._kernel, host_mirror() or self._guest.mirror, progress)
            for profile, files in _DEVICE_FILES.items()
            if profile in profiles
        }
        self.boot_seconds = 240 + 60 * spec.nodes

    def start(self, site: Site, nodes: Sequence[Node], progress: Progress) -> dict[str, Job]:
        how = "with KVM" if self._accelerator == "kvm" else "under software emulation"
        progress(f"Booting Linux {self._kernel.release} {how}")
        site.fabric.ip([line for node in nodes for line in _taps(node, site.spec.mtu)])
        return {node.name: self._boot(site, node) for node in nodes}

    def kernel_complaints(self, site: Site, nodes: Sequence[Node]) -> dict[str, list[str]]:
        found = {}
        for node in nodes:
            with site.log(node).open(encoding="utf-8", errors="replace") as console:
                found[node.name] = console_complaints(console)
        return {name: complaints for name, complaints in found.items() if complaints}

    def _boot(self, site: Site, node: Node) -> Job:
        initramfs = site.runtime / f"{node.name}.cpio"
        files = (site.node_files(node), self._device_files.get(node.profile))
        initramfs.write_bytes(build_initramfs(self._guest, self._kernel, node, site.nodes, site.spec.mtu, *files))
        command = qemu.qemu_command(node, self._guest, self._kernel, initramfs, self._accelerator)
        if node.profile == ERDMA_PCI_PROFILE:
            command = erdma_card.with_card(site, node, command)
        return site.fabric.spawn(command, log=site.log(node))


def _taps(node: Node, mtu: int) -> list[str]:
    return [
        f"tuntap add dev {node.management_port} mode tap",
        f"tuntap add dev {node.data_port} mode tap",
        f"link set {node.data_port} txqueuelen {_TAP_QUEUE_PACKETS}",
        *network.plug(node, mtu),
    ]
