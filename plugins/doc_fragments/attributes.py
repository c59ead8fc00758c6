# Copyright: The rdmacheck maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Can run in check mode, and says what would change without changing it.
  diff_mode:
    description: Shows what changed, or would change, in diff mode.
requirements:
  - Linux and Python 3.8 or later on the managed node
"""
