"""The one command that the manual gives a kernel developer."""

import os

import pytest

from tests.lab.support import assert_every_check_passed, rdmacheck


@pytest.mark.own_guests
def test_the_demo_passes_on_three_guests():
    kernel = os.environ.get("RDMACHECK_TEST_KERNEL")
    choice = ["--kernel", kernel] if kernel else []
    done = rdmacheck("demo", "--backend", "vm", *choice, "--format", "json", timeout=550)
    assert_every_check_passed(done)
    assert '"emulated": "' not in done.stdout
