# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: seal_token
short_description: Seal a run's token for one traffic agent
description:
  - Gives the C(sealed_token) that M(rdmacheck.fabric.rdma_traffic) needs.
author: The rdmacheck maintainers (!UNKNOWN)
positional: pad
options:
  _input:
    description: The run's token, 32 random bytes in hexadecimal.
    type: str
    required: true
  pad:
    description: The pad that the agent returned when it started.
    type: str
    required: true
"""

EXAMPLES = r"""
sealed_token: "{{ token | rdmacheck.fabric.seal_token(agent.pad) }}"
"""

RETURN = r"""
_value:
  description: The sealed token in hexadecimal.
  type: str
"""

from collections.abc import Callable

from ..module_utils.agent.remote import seal


def seal_token(token: str, pad: str) -> str:
    return seal(bytes.fromhex(token), bytes.fromhex(pad)).hex()


class FilterModule:
    def filters(self) -> dict[str, Callable[..., str]]:
        return {"seal_token": seal_token}
