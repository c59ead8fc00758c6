"""Counts, states and the like, from each tool's spelling to that of sysfs. None is for what is no such value."""

import re
from collections.abc import Callable

from ansible_collections.rdmacheck.fabric.plugins.module_utils.counters.sysfs import gigabits

LARGEST_COUNT = 2**64 - 1
#: By the numbers that InfiniBand gives them.
STATES = ("NOP", "DOWN", "INIT", "ARMED", "ACTIVE", "ACTIVE_DEFER")
PHYSICAL_STATES = (
    *("NoChange", "Sleep", "Polling", "Disabled"),
    *("PortConfigurationTraining", "LinkUp", "LinkErrorRecovery", "Phy Test"),
)
#: What starts a remark that somebody has put after a value.
REMARK = re.compile(r"<[-=<]|[\u2190\u21d0\u2b05]|(?<!\S)(?:#|//|\(|--|!)")

#: A count has no fraction, so a dot or comma can only group its digits.
_COUNT = re.compile(r"0x[0-9a-f]{1,16}|[1-9]\d{0,2}(?:[,.' ]\d{2,3}){0,7}[,.' ]\d{3}(?!\d)|\d{1,20}", re.I | re.ASCII)
#: After a count, these make it a fraction, a rounded figure, or one of two.
_SPOILS_COUNT = re.compile(r"\w|[.,']\d|\s*(?:[-=]{0,3}>|[\u2192/|+]|to)?\s*\d|\s?[kMGT]i?B?\b")
_STATE = re.compile(r"(?:\d: ?)?(?:port_)?(nop|down|init|armed|active[_ ]?defer|active)", re.IGNORECASE)
_NUMBER = re.compile(r"\d{1,6}(?:\.\d{1,6})?")
#: What sysfs counts for a lane, in Gb/s. The tools give the speed at which it signals, which is a little more.
_LANE_RATES = (2.5, 5, 10, 14, 25, 50, 100, 200)


def count(text: str) -> int | None:
    """A remark may follow it."""
    found = _COUNT.match(text)
    if found is None or _SPOILS_COUNT.match(text[found.end() : found.end() + 99]):
        return None
    digits = found[0].lower()
    value = int(digits, 16) if "x" in digits else int(re.sub(r"\D", "", digits))
    return value if value <= LARGEST_COUNT else None


def state(text: str) -> str | None:
    found = _STATE.match(text)
    if found is None:
        return None
    return "ACTIVE_DEFER" if "defer" in found[1].lower() else found[1].upper()


def physical_state(text: str) -> str | None:
    words = plain(re.sub(r"^\d: ?", "", text)) or ""
    letters = re.sub(r"[ _]", "", words).lower()
    return next((name for name in PHYSICAL_STATES if name.replace(" ", "").lower() == letters), words or None)


def rate(text: str) -> float | None:
    """`400`, or `400 Gb/sec (4X NDR)`."""
    number = _NUMBER.match(text)
    return (gigabits(text) or float(number[0])) if number else None


def lane_rate(text: str) -> float | None:
    speed = rate(text) or 0
    return max((each for each in _LANE_RATES if each <= speed), default=None)


def lanes(text: str) -> int | None:
    """`4X`, alone or in a rate."""
    found = re.search(r"\b(1|2|4|8|12)X\b", text, re.IGNORECASE)
    return int(found[1]) if found else None


def link_layer(text: str) -> str | None:
    return {"ib": "InfiniBand", "in": "InfiniBand", "et": "Ethernet"}.get(text[:2].lower())


def guid(text: str) -> str | None:
    digits = (plain(text) or "").lower().removeprefix("0x").replace(":", "")
    return bytes.fromhex(digits.zfill(16)).hex(":", 2) if re.fullmatch(r"[0-9a-f]{1,16}", digits) else None


def plain(text: str) -> str | None:
    """Without any remark."""
    return REMARK.split(text, maxsplit=1)[0].strip()[:200] or None


#: By the name of each field in a snapshot, how to read it.
OF_DEVICE: dict[str, Callable[[str], object]] = {
    "firmware": plain,
    "board_id": plain,
    "hca_type": plain,
    "node_guid": guid,
    "sys_image_guid": guid,
}
OF_PORT: dict[str, Callable[[str], object]] = {
    "state": state,
    "phys_state": physical_state,
    "rate": rate,
    "width": lanes,
    "lid": count,
    "link_layer": link_layer,
    "netdev": plain,
}
