import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# Without this, a failed assertion in a helper shows no values.
pytest.register_assert_rewrite("tests.kernel.support", "tests.lab.support", "tests.lab.stock_programs")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Tests start rdmacheck and ansible-playbook by name, from the environment that runs pytest.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin", "/sbin"])
