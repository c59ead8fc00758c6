"""Each guest's initramfs: its first drivers and everything that makes it this node and not another."""

from __future__ import annotations

import stat
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import PurePosixPath

from .. import network
from ..spec import DATA_INTERFACE, MANAGEMENT_INTERFACE, Node
from .guest import Guest
from .kernel import Kernel

FILE, _SECRET, _PROGRAM = (stat.S_IFREG | mode for mode in (0o644, 0o600, 0o755))
_FOLDER, LINK = stat.S_IFDIR | 0o755, stat.S_IFLNK | 0o777

_NODE_FILES = {
    "hostname": ("etc/hostname", FILE),
    "hosts": ("etc/hosts", FILE),
    "ssh_host_ed25519_key": ("etc/ssh/ssh_host_ed25519_key", _SECRET),
    "authorized_keys": ("etc/ssh/authorized_keys", FILE),
}
_SSHD_CONFIG = """\
HostKey /etc/ssh/ssh_host_ed25519_key
AuthorizedKeysFile /etc/ssh/authorized_keys
AuthenticationMethods publickey
PermitRootLogin prohibit-password
KexAlgorithms curve25519-sha256,curve25519-sha256@libssh.org
LoginGraceTime 300
MaxSessions 64
PrintMotd no
UsePAM no
Subsystem sftp internal-sftp
"""
# Every process costs much under software emulation, and timers would disturb a measurement.
_MASKED_UNITS = """
apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer
systemd-tmpfiles-clean.timer getty.target getty-static.service systemd-logind.service systemd-pstore.service
systemd-binfmt.service proc-sys-fs-binfmt_misc.automount systemd-random-seed.service systemd-firstboot.service
systemd-journal-flush.service systemd-update-utmp.service systemd-update-utmp-runlevel.service systemd-sysusers.service
systemd-machine-id-commit.service systemd-remount-fs.service dev-hugepages.mount dev-mqueue.mount
sys-fs-fuse-connections.mount sys-kernel-tracing.mount sys-kernel-debug.mount modprobe@.service
""".split()  # noqa: SIM905
_MASKED_GENERATORS = """
cryptsetup debug fstab getty gpt-auto hibernate-resume integritysetup rc-local run system-update sysv veritysetup
""".split()  # noqa: SIM905
# The disks are mounted already, so only the interfaces need to be announced to systemd.
_COLDPLUG = "[Service]\nExecStart=\nExecStart=udevadm trigger --action=add --subsystem-match=net\n"

Entry = tuple[int, bytes]


def build_initramfs(
    guest: Guest,
    kernel: Kernel,
    node: Node,
    nodes: Sequence[Node],
    mtu: int,
    node_files: Mapping[str, str],
    device_files: Mapping[str, Entry] | None = None,
) -> bytes:
    overlay = {**_overlay(node, node_files), **(device_files or {})}
    entries: dict[str, Entry] = {
        "init": (_PROGRAM, resources.files(__package__).joinpath("files/init").read_bytes()),
        "busybox": (_PROGRAM, guest.busybox.read_bytes()),
        "network.sh": (FILE, _network_script(node, nodes, mtu).encode()),
        **{f"drivers/{driver.name}": (FILE, driver.read_bytes()) for driver in kernel.boot_drivers},
        **{f"overlay/{path}": entry for path, entry in overlay.items()},
    }
    return cpio(entries)


def _overlay(node: Node, node_files: Mapping[str, str]) -> dict[str, Entry]:
    masked = [f"system/{unit}" for unit in _MASKED_UNITS]
    masked += [f"system-generators/systemd-{name}-generator" for name in _MASKED_GENERATORS]
    return {
        **{path: (mode, node_files[name].encode()) for name, (path, mode) in _NODE_FILES.items()},
        **{f"etc/systemd/{name}": (LINK, b"/dev/null") for name in masked},
        "etc/systemd/system/systemd-udev-trigger.service.d/interfaces.conf": (FILE, _COLDPLUG.encode()),
        "etc/ssh/sshd_config": (FILE, _SSHD_CONFIG.encode()),
        "etc/machine-id": (FILE, f"{node.number:032x}\n".encode()),
    }


def _network_script(node: Node, nodes: Sequence[Node], mtu: int) -> str:
    links = network.management_interface(node, nodes) + network.data_interfaces(node, mtu)
    return network.batch(
        [
            # The kernel numbers the interfaces in the order in which QEMU was given them.
            f"ip link set eth0 name {MANAGEMENT_INTERFACE}",
            f"ip link set eth1 name {DATA_INTERFACE}",
            *(f"echo {value} > /proc/sys/{name}" for name, value in network.node_sysctls(node).items()),
            "chroot /root /bin/ip -batch - <<END",
            *links,
            "END",
        ]
    )


def cpio(entries: Mapping[str, Entry]) -> bytes:
    """An archive in the kernel's `newc` format, owned by root, with each folder before its contents."""
    folders = {str(folder) for path in entries for folder in PurePosixPath(path).parents[:-1]}
    everything = {**dict.fromkeys(sorted(folders), (_FOLDER, b"")), **entries, "TRAILER!!!": (0, b"")}
    archive = bytearray()
    for inode, (path, (mode, content)) in enumerate(everything.items(), 1):
        name = path.encode() + b"\0"
        fields = (inode, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name), 0)
        for part in b"070701" + b"".join(b"%08x" % field for field in fields) + name, content:
            archive += part + bytes(-len(part) % 4)
    return bytes(archive)
