import os
import socket

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.support import kernel_log

COMPLAINTS = [
    "WARNING: CPU: 0 PID: 412 at drivers/infiniband/sw/rxe/rxe_pool.c:116 rxe_pool_cleanup+0x1d/0x30 [rdma_rxe]",
    "WARNING: drivers/misc/lkdtm/bugs.c:191 at lkdtm_WARNING+0x2a/0x40 [lkdtm], CPU#0: sh/201",
    "WARNING: possible circular locking dependency detected",
    "BUG: kernel NULL pointer dereference, address: 0000000000000000",
    "BUG: KASAN: slab-use-after-free in rxe_completer+0x10/0x20",
    "watchdog: BUG: soft lockup - CPU#0 stuck for 26s! [kworker/0:1:9]",
    "kernel BUG at net/core/skbuff.c:2268!",
    "Oops: general protection fault, probably for non-canonical address",
    "Kernel panic - not syncing: sysrq triggered crash",
    "INFO: task rdma:301 blocked for more than 120 seconds.",
    "rcu: INFO: rcu_preempt self-detected stall on CPU",
    "unregister_netdevice: waiting for data0 to become free. Usage count = 2",
]
HARMLESS = [
    "infiniband rxe0: set active",
    "ib_core: MAD received with unsupported base version 0",
    "ACPI Warning: SystemIO range conflicts with OpRegion",
    "WARNING: the mand mount option is being deprecated",
    "DEBUG: not a BUG: at all",
    "Command line: panic_on_oops=1",
]


@pytest.fixture
def kmsg(monkeypatch):
    """Gives one record a read, as /dev/kmsg does."""
    reader, writer = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    reader.setblocking(False)
    with reader, writer, monkeypatch.context() as patch:
        patch.setattr(os, "open", lambda *_: os.dup(reader.fileno()))
        patch.setattr(os, "lseek", lambda *_: 0)
        log = kernel_log.KernelLog()
        patch.undo()
        yield log, writer
        log.close()


@pytest.mark.parametrize("message", COMPLAINTS + HARMLESS)
def test_only_the_first_line_of_a_report_is_a_complaint(message):
    assert kernel_log.is_complaint(message) == (message in COMPLAINTS)


def test_a_console_complaint_needs_the_kernels_timestamp():
    lines = [f"login: [  12.500000][  T201] {COMPLAINTS[3]}\r\n", f"{COMPLAINTS[3]}\n", f"[ 1.0] {HARMLESS[0]}\n"]
    assert kernel_log.console_complaints(lines) == [f"[  12.500000][  T201] {COMPLAINTS[3]}"]


def test_complaints_accumulate_and_a_programs_message_is_not_one(kmsg):
    log, writer = kmsg
    writer.send(f"4,1,100,-;{COMPLAINTS[0]}\n SUBSYSTEM=net\n".encode())
    writer.send(f"12,2,101,-;{COMPLAINTS[3]}\n".encode())
    writer.send(b"\xff not a record")
    assert log.complaints() == COMPLAINTS[:1]
    writer.send(f"1,3,102,-;{COMPLAINTS[3]}\n".encode())
    assert log.complaints() == [COMPLAINTS[0], COMPLAINTS[3]]


def test_a_log_that_cannot_be_opened_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr(kernel_log, "_KMSG", str(tmp_path / "absent"))
    log = kernel_log.KernelLog()
    assert (log.readable, log.complaints()) == (False, [])
    log.close()
