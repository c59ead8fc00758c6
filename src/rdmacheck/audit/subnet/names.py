"""What to call a node, and which host it is in."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from rdmacheck.evidence.sweep import Node

#: As rdma-ndd and the vendors' scripts write it. A factory's description has more words.
_HOST_AND_DEVICE = re.compile(r"([A-Za-z0-9_][\w.-]*)(?: +(\S+))?", re.ASCII)
#: What a host is called before it has been given a name.
_UNNAMED = ("localhost", "localhost.localdomain", "none", "ubuntu", "debian")
#: As in `MF0;leaf1:MQM8700/U1`. In a chassis, the slot comes before the chip.
_MANAGED_SWITCH = re.compile(r"MF\d+;([^:]+):[^/]*(/.+)?/U\d+")


@dataclass(frozen=True, slots=True)
class Name:
    #: No other node has it.
    text: str
    #: None for a switch, and wherever the description does not tell one host from all others.
    host: str | None = None
    device: str | None = None


def short_name(text: str) -> str:
    """A managed switch's name without its model."""
    managed = _MANAGED_SWITCH.fullmatch(text)
    return managed[1] + (managed[2] or "") if managed else text


def name_nodes(nodes: Mapping[str, Node], mapped: Mapping[str, str]) -> dict[str, Name]:
    """By key. A node-name map comes before a description, unless the GUID does not tell the nodes apart."""
    guids = Counter(node.guid for node in nodes.values())
    given = {key: mapped[key] for key, node in nodes.items() if key in mapped and guids[node.guid] == 1}
    texts = {key: given.get(key, node.description) for key, node in nodes.items()}
    uses = Counter(texts.values())
    names = {}
    for key, text in texts.items():
        is_unique = bool(text) and uses[text] == 1
        in_host = _HOST_AND_DEVICE.fullmatch(text) if nodes[key].kind == "adapter" else None
        unique_text = text if is_unique else f"{text} 0x{key}".lstrip()
        if in_host and in_host[1].lower() not in _UNNAMED and (is_unique or key in given):
            names[key] = Name(unique_text, in_host[1], in_host[2] or f"0x{key}")
        else:
            names[key] = Name(unique_text)
    return names
