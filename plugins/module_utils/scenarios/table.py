"""The table of scenarios, in the order in which a validation takes them.

A row names a module here, which sends, and one in `rdmacheck.scenarios`, which schedules and judges. Rows are imports
because Ansible sends a node only the code that it sees imported.
"""

# ruff: noqa: F401, I001
# pylint: disable=unused-import
from . import transfer
from . import pma
from . import multicast
from . import perftest
from . import paths
