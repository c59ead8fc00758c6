"""Turn kernel packages or a build tree into what a guest boots: an image, a disk of modules, and the first drivers."""

from __future__ import annotations

import gzip
import lzma
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from rdmacheck.errors import InputError, RdmacheckError

from .archive import Build
from .tools import make_disk, run_tool

# What the guest cannot boot without, and the option that builds each.
_BOOT_DRIVERS = {
    "virtio_pci": "CONFIG_VIRTIO_PCI",
    "virtio_blk": "CONFIG_VIRTIO_BLK",
    "virtio_net": "CONFIG_VIRTIO_NET",
    "ext4": "CONFIG_EXT4_FS",
}
# Some kernels' ext4 asks for this one at mount time without depending on it.
_OPTIONAL_BOOT_DRIVERS = ("crc32c_generic",)
# Drivers for hardware that no guest has. They are most of a distribution's modules, and of depmod's time.
_LEFT_OUT = re.compile(
    r"kernel/(sound|net/(wireless|mac80211|bluetooth)|drivers/(gpu|media|iio|comedi|staging|hwmon|hid|input|usb"
    r"|platform|scsi|bluetooth|infiniband/hw(?!/erdma/)|net/(ethernet|wireless|usb|can)))/"
)
_MODULE_LISTS = ("modules.order", "modules.builtin", "modules.builtin.modinfo")
BUILT_IMAGE = Path("arch/x86/boot/bzImage")


@dataclass(frozen=True)
class Kernel:
    folder: Path

    @property
    def image(self) -> Path:
        return self.folder / "vmlinuz"

    @property
    def modules_disk(self) -> Path:
        return self.folder / "modules.img"

    @property
    def boot_drivers(self) -> list[Path]:
        """In the order in which they load."""
        return sorted((self.folder / "drivers").iterdir())

    @property
    def release(self) -> str:
        return (self.folder / "release").read_text()

    @property
    def build_record(self) -> Path:
        return self.folder / "build.json"

    @property
    def build(self) -> Build | None:
        """None for a developer's own kernel."""
        if not self.build_record.exists():
            return None
        return msgspec.json.decode(self.build_record.read_bytes(), type=Build)


def from_packages(packages: Sequence[Path], folder: Path) -> None:
    unpacked = folder / "unpacked"
    names = ", ".join(package.name for package in packages)
    for package in packages:
        try:
            run_tool("dpkg-deb", "--extract", package, unpacked)
        except RdmacheckError as error:
            raise InputError(f"cannot unpack {package}: {error}") from error
    images = [*unpacked.glob("boot/vmlinuz-*"), *unpacked.glob("usr/lib/modules/*/vmlinuz*")]
    trees = [*unpacked.glob("lib/modules/*"), *unpacked.glob("usr/lib/modules/*")]
    if len(trees) > 1:
        raise InputError(f"{names} hold several kernels ({', '.join(tree.name for tree in trees)}); name one package")
    if not images or not trees:
        raise InputError(
            f"no kernel {'modules' if images else 'image'} in {names}. Give the linux-image package, "
            "with its linux-base, linux-binary and linux-modules packages beside it if it is split."
        )
    shutil.copyfile(images[0], folder / "vmlinuz")
    staged = folder / "staged/lib/modules" / trees[0].name
    staged.parent.mkdir(parents=True)
    trees[0].rename(staged)
    shutil.rmtree(unpacked)
    for module in list(staged.rglob("*.ko*")):
        if _LEFT_OUT.match(str(module.relative_to(staged))):
            module.unlink()
    _finish(folder, staged)


def tree_files(tree: Path) -> list[Path]:
    """The files of a built tree that a guest needs. Nothing in the tree is run or changed."""
    for needed in BUILT_IMAGE, Path("include/config/kernel.release"), Path("modules.builtin"):
        if not (tree / needed).is_file():
            raise InputError(f"{tree} has no {needed}: build the kernel for x86-64 first, with make")
    order = tree / "modules.order"
    names = order.read_text().split() if order.exists() else []
    # Linux 6.2 and later list objects; earlier ones list the modules themselves.
    modules = [(tree / name).with_suffix(".ko") for name in names if not _LEFT_OUT.match(f"kernel/{name}")]
    for module in modules:
        if not module.is_file():
            raise InputError(f"{module} is not built: run make modules in {tree}")
    return [tree / BUILT_IMAGE, *(tree / name for name in _MODULE_LISTS if (tree / name).exists()), *modules]


def from_tree(tree: Path, folder: Path) -> None:
    image, *files = tree_files(tree)
    shutil.copyfile(image, folder / "vmlinuz")
    staged = folder / "staged/lib/modules" / (tree / "include/config/kernel.release").read_text().strip()
    for file in files:
        target = staged / ("kernel" if file.suffix == ".ko" else "") / file.relative_to(tree)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    _finish(folder, staged)


def _finish(folder: Path, modules: Path) -> None:
    with (folder / "vmlinuz").open("rb") as image:
        if image.read(0x206)[0x202:] != b"HdrS":
            raise InputError(f"the image of kernel {modules.name} is not an x86 bzImage, and guests are x86-64")
    # Uncompressed, they need no support in the host's depmod and load faster under software emulation.
    for module in list(modules.rglob("*.ko.*")):
        _decompress(module)
    run_tool("depmod", "--basedir", folder / "staged", modules.name)
    (folder / "drivers").mkdir()
    for position, driver in enumerate(boot_drivers(modules)):
        shutil.copyfile(modules / driver, folder / "drivers" / f"{position:02}-{Path(driver).name}")
    size = sum(path.lstat().st_size + 8192 for path in modules.rglob("*"))
    make_disk(modules.parent, folder / "modules.img", 64 + size * 5 // 4 // 2**20)
    shutil.rmtree(folder / "staged")
    (folder / "release").write_text(modules.name)


def _decompress(module: Path) -> None:
    if module.suffix == ".zst":
        run_tool("zstd", "--decompress", "--quiet", "--rm", module)
    elif module.suffix in (".xz", ".gz"):
        decompress = lzma.decompress if module.suffix == ".xz" else gzip.decompress
        module.with_suffix("").write_bytes(decompress(module.read_bytes()))
        module.unlink()


def boot_drivers(modules: Path) -> list[str]:
    """The modules that reach the disks and the network, each after those that it needs."""
    builtin_list = modules / "modules.builtin"
    builtin = {_module_name(path) for path in builtin_list.read_text().split()} if builtin_list.exists() else set()
    needs = {}
    for line in (modules / "modules.dep").read_text().splitlines():
        path, _, dependencies = line.partition(":")
        needs[_module_name(path)] = [*reversed(dependencies.split()), path]
    missing = [option for name, option in _BOOT_DRIVERS.items() if name not in needs and name not in builtin]
    if missing:
        raise InputError(f"kernel {modules.name} cannot boot a guest: it lacks {', '.join(missing)}")
    wanted = (*_OPTIONAL_BOOT_DRIVERS, *_BOOT_DRIVERS)
    return list(dict.fromkeys(path for name in wanted for path in needs.get(name, [])))


def _module_name(path: str) -> str:
    return Path(path).name.partition(".ko")[0].replace("-", "_")
