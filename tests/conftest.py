import os
import signal
import sys
import threading
from pathlib import Path

import paramiko
import pytest
from hypothesis import settings

# Without this, a failed assertion in a helper shows no values.
pytest.register_assert_rewrite("tests.kernel.support", "tests.lab.support", "tests.lab.stock_programs")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C and nohup a hang-up, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)

# Tests start rdmacheck and ansible-playbook by name, from the environment that runs pytest.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin", "/sbin"])


@pytest.fixture(autouse=True, scope="module")
def _paramiko_hangs_up():
    """testinfra never closes a connection, and once its ProxyCommand has ended, paramiko's thread spins for ever."""
    yield
    for thread in threading.enumerate():
        if isinstance(thread, paramiko.Transport):
            thread.close()
