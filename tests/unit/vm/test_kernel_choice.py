"""`--kernel`, the cache and QEMU's options, without an archive or a guest."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from rdmacheck.errors import InputError, RdmacheckError
from rdmacheck.lab.vm import archive, cache, choice, kernel, qemu

SEARCH = """\
Package: linux-image-6.1.0-54-amd64
Version: 6.1.190-1

Package: linux-image-6.12.95+deb12-amd64
Version: 6.12.95-1~bpo12+1

Package: linux-image-6.12.122+deb12-amd64
Version: 6.12.122-1~deb12u1

Package: linux-image-6.12.122+deb13-amd64
Version: 6.12.122-1

Package: linux-image-6.12.130+deb13-cloud-amd64
Version: 6.12.130-1

Package: linux-image-7.3.4+deb13-amd64
Version: 7.3.4-1~bpo13+1
Depends: dracut | initramfs-tools, linux-base-7.3.4+deb13-amd64 (= 1), linux-modules-7.3.4+deb13-amd64 (= 1)

Package: linux-image-7.10.1+deb13-amd64
Version: 7.10.1-1~bpo13+1
"""
BUILDS = archive.parse_builds(SEARCH)


@pytest.fixture(autouse=True)
def private_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def choose(wish):
    return choice.choose_kernel(wish, lambda: "file:/nowhere", lambda message: None)


@pytest.mark.parametrize(
    ("wish", "version"),
    [
        ("6.1", "6.1.190-1"),
        ("6.12", "6.12.122-1"),
        ("6.12.95", "6.12.95-1~bpo12+1"),
        ("newest", "7.10.1-1~bpo13+1"),
        (None, "7.3.4-1~bpo13+1"),
    ],
)
def test_a_wish_means_the_newest_build_that_matches(wish, version):
    assert choice.pick_build(wish, BUILDS).version == version


def test_the_default_moves_on_once_its_series_is_gone_but_never_back():
    assert choice.pick_build(None, [build for build in BUILDS if build.numbers[:2] != (7, 3)]).numbers == (7, 10, 1)
    assert choice.pick_build(None, [build for build in BUILDS if build.numbers < (7,)]) is None


def test_a_split_kernel_needs_its_parts():
    parts = [f"linux-{part}-7.3.4+deb13-amd64" for part in ("image", "base", "modules")]
    assert list(choice.pick_build("7.3", BUILDS).packages) == parts


def test_a_series_that_is_gone_gets_a_list(monkeypatch):
    monkeypatch.setattr(archive, "fetch_builds", lambda mirror: BUILDS)
    with pytest.raises(InputError, match=r"no Linux 6\.8\. On offer: 6\.1, 6\.12, 7\.3, 7\.10$"):
        choose("6.8")


def test_a_cached_kernel_needs_no_archive(monkeypatch):
    def unreachable(mirror):
        raise RdmacheckError("cannot reach Debian's archive")

    monkeypatch.setattr(archive, "fetch_builds", unreachable)
    build = choice.pick_build("7.3", BUILDS)
    name = f"debian1-{build.release}_{build.version}"
    entry = cache.cached(name, lambda folder: (folder / "build.json").write_bytes(msgspec.json.encode(build)))
    assert choose("7.3").folder == choose(" v7.3").folder == choose("").folder == choose("newest").folder == entry
    with pytest.raises(RdmacheckError, match="cannot reach"):
        choose("6.12")


def test_builds_at_once_make_one_entry_and_a_failed_one_makes_none():
    with pytest.raises(ZeroDivisionError):
        cache.cached("entry", lambda folder: (folder / "half").write_text("x") / 0)
    built, together = [], threading.Barrier(4)

    def fetch(_):
        together.wait()
        return cache.cached("entry", lambda folder: built.append((folder / "whole").write_text("x")))

    with ThreadPoolExecutor(4) as pool:
        (entry,) = set(pool.map(fetch, range(4)))
    assert len(built) == 1
    assert [path.name for path in entry.iterdir()] == ["whole"]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


TREE = {"Makefile": "", "arch/x86/boot/bzImage": "", "include/config/kernel.release": "7.4.0\n", "modules.builtin": ""}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no such file or folder"),
        ({"notes.txt": ""}, "neither a kernel build tree nor"),
        ({"Makefile": ""}, "has no arch/x86/boot/bzImage"),
        ({**TREE, "modules.order": "rxe/rdma_rxe.o\n"}, r"rdma_rxe\.ko is not built"),
        (TREE, "not an x86 bzImage"),
        ({"linux-image-7.4.0_1_amd64.deb": "text"}, "cannot unpack"),
        ({"linux-image-7.4.0_1_amd64.deb": "", "linux-image-7.4.0_2_amd64.deb": ""}, "holds several kernels"),
    ],
)
def test_a_path_that_is_no_kernel_says_why(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        choose(str(write(tmp_path / "own", files)))
    assert not list(cache.cache_dir().glob("*own*/"))


def test_half_of_a_split_kernel_names_what_is_missing(tmp_path):
    control = "Package: linux-modules\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n"
    root = write(tmp_path / "root", {"DEBIAN/control": control, "usr/lib/modules/7.4.0/modules.order": ""})
    (root / "DEBIAN").chmod(0o755)
    package = tmp_path / "linux-modules-7.4.0_1_amd64.deb"
    subprocess.run(["dpkg-deb", "--build", root, package], check=True, capture_output=True)
    with pytest.raises(InputError, match="no kernel image in linux-modules"):
        choose(str(package))


def test_boot_drivers_come_after_what_they_need(tmp_path):
    dependencies = "k/virtio_net.ko: k/net_failover.ko k/failover.ko\nk/virtio-blk.ko: k/failover.ko\n"
    modules = write(tmp_path, {"modules.dep": dependencies, "modules.builtin": "k/virtio_pci.ko\n"})
    with pytest.raises(InputError, match=r"it lacks CONFIG_EXT4_FS$"):
        kernel.boot_drivers(modules)
    write(tmp_path, {"modules.builtin": "k/virtio_pci.ko\nk/ext4.ko\n"})
    assert kernel.boot_drivers(modules) == ["k/failover.ko", "k/virtio-blk.ko", "k/net_failover.ko", "k/virtio_net.ko"]


def test_kvm_is_used_where_usable_unless_told_otherwise(monkeypatch, tmp_path):
    monkeypatch.setattr(qemu, "_KVM", str(tmp_path / "kvm"))
    monkeypatch.delenv("RDMACHECK_ACCEL", raising=False)
    assert qemu.choose_accelerator(None) == "tcg"
    with pytest.raises(RdmacheckError, match="or use --accel tcg"):
        qemu.choose_accelerator("kvm")
    (tmp_path / "kvm").touch()
    assert [qemu.choose_accelerator(wish) for wish in (None, "tcg")] == ["kvm", "tcg"]
    monkeypatch.setenv("RDMACHECK_ACCEL", "TCG")
    assert [qemu.choose_accelerator(wish) for wish in (None, "kvm")] == ["tcg", "kvm"]


def test_bad_settings_are_named(monkeypatch):
    monkeypatch.setenv("RDMACHECK_ACCEL", "xen")
    monkeypatch.setenv("RDMACHECK_GUEST_MEMORY", "2G")
    with pytest.raises(InputError, match="RDMACHECK_ACCEL is 'xen'"):
        qemu.choose_accelerator(None)
    with pytest.raises(InputError, match="a number of MiB"):
        qemu.guest_memory_mib()
