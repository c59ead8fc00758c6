"""A kernel given by path, and what happens when a guest's kernel complains. This guest does not survive."""

import pytest

from rdmacheck.lab.vm import archive, choice
from rdmacheck.lab.vm.cache import cached
from rdmacheck.lab.vm.guest import cached_guest
from tests.kernel.support import PATIENCE_S, TRANSFERS_ONLY, Validation, changed
from tests.lab.support import rdmacheck, start_lab, wait_until

pytestmark = pytest.mark.own_guests

# A write to a frozen file system blocks, and the kernel reports the task. Nothing is harmed.
HANG_A_TASK = """sysctl -q kernel.hung_task_timeout_secs=1 kernel.hung_task_warnings=-1; fsfreeze --freeze /lib/modules
    touch /lib/modules/blocked >/dev/null 2>&1 &"""
RELEASE_IT = "fsfreeze --unfreeze /lib/modules; sysctl -q kernel.hung_task_timeout_secs=120"
LOOPBACK = {"from": "node1", "to": "node1"}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """Debian's split packages stand in for a developer's. They stay in the cache, as the other kernels do."""
    mirror = cached_guest(print).mirror
    build = choice.pick_build(None, archive.recent_builds() or archive.fetch_builds(mirror))
    folder = cached(f"packages-{build.version}", lambda folder: archive.download(build.packages, build.version, folder))
    (package,) = folder.glob("linux-image-*.deb")
    with start_lab(tmp_path_factory.mktemp("own"), backend="vm", kernel=str(package), nodes=1) as lab:
        yield lab, build


def test_a_series_that_is_gone_gets_a_list_of_those_on_offer(tmp_path):
    done = rdmacheck("lab", "up", "--dir", tmp_path, "--backend", "vm", "--kernel", "4.19")
    assert done.returncode == 2
    assert "Debian offers no Linux 4.19. On offer: " in done.stderr
    assert "Traceback" not in done.stderr


def test_a_package_boots_and_its_complaints_fail_a_run(own):
    lab, build = own
    assert lab.run("node1", "uname -r").stdout.strip() == build.release
    assert lab.kernel_complaints() == {}

    with changed(lab, "node1", HANG_A_TASK, RELEASE_IT):
        # The bounded rule pauses at each reading, which makes the run outlast the kernel's patience.
        complaining = Validation(lab, ["node1"], accounting="bounded", workloads=[LOOPBACK] * 10, **TRANSFERS_ONLY)
    assert complaining.status == 1
    assert [(result["check"], result["host"]) for result in complaining.findings()] == [("kernel", "node1")]
    assert "INFO: task touch" in complaining.findings()[0]["message"]
    assert "INFO: task touch" in lab.kernel_complaints()["node1"][0]

    # What the kernel said before a run is not that run's.
    Validation(lab, ["node1"], workloads=[LOOPBACK], **TRANSFERS_ONLY).assert_passed()


def test_a_panic_is_found_in_the_console_log_which_outlives_the_lab(own):
    lab, _ = own
    lab.run("node1", "(sleep 1; echo c > /proc/sysrq-trigger) >/dev/null 2>&1 &")
    wait_until(lambda: "Kernel panic" in "".join(lab.kernel_complaints().get("node1", [])), "the panic", PATIENCE_S)
    lab.down()
    assert "Kernel panic - not syncing: sysrq triggered crash" in (lab.logs / "node1.log").read_text()
