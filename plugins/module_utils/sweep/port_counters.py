"""Read the counters of one node's ports, in as few Gets as its agent allows."""

from __future__ import annotations

import functools
from typing import Any, Dict, Generator, Iterable, Mapping

from ..pma import mad
from .window import Agent, Get, NoAnswerError, SilenceError, Task

TRAFFIC = ("port_xmit_data", "port_rcv_data", "port_xmit_packets", "port_rcv_packets")

Values = Dict[str, int]

_CLASS_PORT_INFO = mad.ATTRIBUTES["class_port_info"]
_NARROW, _WIDE = mad.ATTRIBUTES["port_counters"], mad.ATTRIBUTES["port_counters_extended"]
_ALL_PORTS = 255
_SUMS_PORTS, _WIDE_TRAFFIC, _WIDE_ERRORS = 1 << 8, 1 << 9 | 1 << 10, 1 << 1
_VALID_ONLY_WITH = {"port_xmit_wait": 1 << 12, "qp1_dropped": 1 << 15}
_DATA_OFFSET, _DATA_BITS = 64, 192 * 8
#: After so many silent Gets, a node's other ports are not asked.
_MOST_SILENCES = 3


class _Layout:
    """Some fields of one attribute."""

    def __init__(self, fields: Mapping[str, mad.Field], names: Iterable[str]) -> None:
        chosen = {name: fields[name] for name in names}
        self._fields = [(name, _DATA_BITS - each.offset - each.width, each.maximum) for name, each in chosen.items()]
        self._all_bits = sum(maximum << shift for _name, shift, maximum in self._fields)

    def above_zero(self, answer: bytes) -> Values:
        data = int.from_bytes(answer[_DATA_OFFSET:], "big")
        if not data & self._all_bits:
            return {}
        return {name: value for name, shift, maximum in self._fields if (value := data >> shift & maximum)}


class Abilities:
    """What the two capability masks of ClassPortInfo say."""

    def __init__(self, mask: int, mask2: int) -> None:
        self.has_wide_traffic = bool(mask & _WIDE_TRAFFIC)
        self.has_wide_errors = self.has_wide_traffic and bool(mask2 & _WIDE_ERRORS)
        self.sums_ports = bool(mask & _SUMS_PORTS)
        #: With `port_xmit_wait`, which is read with them.
        self.error_names = [name for name in mad.WIDE_ERRORS if ~mask & _VALID_ONLY_WITH.get(name, 0) == 0]
        narrow, wide = mad.COUNTERS["port_counters"], mad.COUNTERS["port_counters_extended"]
        self.errors = _Layout(mad.WIDE_ERRORS if self.has_wide_errors else narrow, self.error_names)
        self.traffic = _Layout(wide if self.has_wide_traffic else narrow, TRAFFIC)
        self.error_attribute = _WIDE if self.has_wide_errors else _NARROW
        self.traffic_attribute = _WIDE if self.has_wide_traffic else _NARROW


abilities_of = functools.lru_cache(maxsize=None)(Abilities)


class CounterReader:
    """Its methods are tasks, or steps of one. They write what they read into the ends of cables."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._silences = 0
        self.masks: list[int] | None = None

    def read(self, ends: list[dict[str, Any]]) -> Task:
        try:
            abilities = yield from self._abilities()
        except NoAnswerError as error:
            for end in ends:
                end["unread"] = str(error)
            return
        is_clean = len(ends) > 1 and (yield from self._has_no_errors(abilities))
        for end in ends:
            if self._silences >= _MOST_SILENCES:
                end["unread"] = "the agent stopped answering"
                continue
            try:
                yield from self._read_port(end, abilities, is_clean)
            except NoAnswerError as error:
                self._silences += isinstance(error, SilenceError)
                end["unread"] = str(error)

    def never_received(self, port: int) -> Generator[Get, bytes, bool]:
        """Whether the port is known to have counted no packet. A subnet manager sends some over every new link."""
        if self.masks is None or self._silences:
            return False
        abilities = abilities_of(*self.masks)
        try:
            answer = yield self._agent, abilities.traffic_attribute, port
        except NoAnswerError:
            self._silences += 1
            return False
        return "port_rcv_packets" not in abilities.traffic.above_zero(answer)

    def _abilities(self) -> Generator[Get, bytes, Abilities]:
        if self.masks is None:
            info = mad.decode("class_port_info", (yield self._agent, _CLASS_PORT_INFO, 0))
            self.masks = [info["capability_mask"], info["capability_mask2"]]
        return abilities_of(*self.masks)

    def _has_no_errors(self, abilities: Abilities) -> Generator[Get, bytes, bool]:
        """Only a sum of zero is used: any other may hide a port's growth behind another's saturated counter."""
        if not abilities.sums_ports or abilities.error_attribute == abilities.traffic_attribute:
            return False
        try:
            return not abilities.errors.above_zero((yield self._agent, _NARROW, _ALL_PORTS))
        except NoAnswerError:
            return False

    def _read_port(self, end: dict[str, Any], abilities: Abilities, is_clean: bool) -> Task:
        if is_clean:
            end["errors"] = {}
        else:
            answer = yield self._agent, abilities.error_attribute, end["port"]
            end["errors"] = abilities.errors.above_zero(answer)
        if abilities.traffic_attribute != abilities.error_attribute:
            answer = yield self._agent, abilities.traffic_attribute, end["port"]
        end["traffic"] = abilities.traffic.above_zero(answer)
