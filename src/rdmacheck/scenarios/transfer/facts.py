"""The figures behind an accounting result, and the row that many passes share."""

from collections.abc import Hashable
from typing import Any

import msgspec
from msgspec import Struct

from rdmacheck.checks.busy import CountersUnchecked
from rdmacheck.evidence.movement import NFTABLES
from rdmacheck.prediction import Prediction
from rdmacheck.results import Fact, Result
from rdmacheck.results.facts import Between, pairs_covered
from rdmacheck.results.folding import Foldable
from rdmacheck.scenarios.transfer.job import SettledWorkload
from rdmacheck.scenarios.transfer.witnesses import Rule, Transfer
from rdmacheck.support.text import counted, in_brackets

AGREE_EXACTLY = "prediction, sender and receiver agree exactly"
STREAM_DELIVERED = "every message arrived intact, but the counters were not checked: iWARP's cannot be predicted."


class Sent(Fact, frozen=True):
    workload: SettledWorkload

    def label(self) -> str:
        each = self.workload
        return f"{each.transport}_{each.op}_{each.count}x{each.size}_mtu{each.mtu}_ipv{each.ip}"

    def lasting_label(self) -> str:
        """A repeat sends as many messages as it takes to stand out from other traffic."""
        each = self.workload
        return f"{each.transport} {each.op} of {each.size:,} B over IPv{each.ip} at MTU {each.mtu}"


class Drops(Fact, frozen=True):
    offered_packets: int
    received_packets: int
    dropped_packets: int


class Bound(Struct):
    host: str
    figure: str
    seen: int
    least: int
    most: int
    background_per_second: float


class Bounds(Fact, frozen=True):
    bounds: list[Bound]


class Sensitivity(Fact, frozen=True):
    #: By unit, the least that a counter of the data could have been wrong by and been sure not to pass.
    smallest_error: dict[str, int | None]


class Account(Foldable, frozen=True):
    """What the three witnesses say. Each mapping is by side, `requester` or `responder`, and then by name."""

    rule: Rule
    predicted: Prediction
    counted: dict[str, dict[str, int | None]]
    sources: dict[str, dict[str, str | None]]
    deltas: dict[str, dict[str, int]]
    #: Bytes beyond the prediction. None where some were resent and not counted.
    resends: int | None
    verified_messages: int

    @property
    def breakdown(self) -> dict[str, int | None]:
        return {**self.predicted.total.parts, "resends": self.resends}

    def to_json(self) -> dict[str, Any]:
        fields = msgspec.structs.asdict(self) | {"predicted": self.predicted.to_json()}
        del fields["resends"], fields["verified_messages"]
        return {**fields, "breakdown": self.breakdown, "verified_messages": self.verified_messages}

    def evidence(self, result: Result) -> list[str]:
        between, lines = result.require(Between), []
        for (side, due), host in zip(self.predicted.sides.items(), (between.source, between.destination), strict=True):
            figures = ", ".join(f"{name} {_figure(value)}" for name, value in self.counted[side].items())
            deltas = ", ".join(f"{name} {delta:+,}" for name, delta in self.deltas[side].items())
            lines.append(f"{side} {host} was due to send {due.packets:,} packets, {due.bytes:,} bytes: {figures}")
            lines.append(f"  counters: {deltas}")
        return lines

    @property
    def _byte_source(self) -> str | None:
        sources = {side["tx_bytes"] for side in self.sources.values()}
        if None in sources:
            return None
        return NFTABLES if NFTABLES in sources else "counters"

    def is_exact(self) -> bool:
        return self.rule == "exact"

    def likeness(self, result: Result) -> Hashable:
        return self.rule, self._byte_source

    def shorten(self, result: Result) -> str:
        return result.message.replace(in_brackets(sum_of_parts(self.predicted.total.parts)), "")

    def summarise(self, group: list[Result]) -> str:
        opening = f"{pairs_covered(group)}: {counted(len(group), 'workload')}"
        total = self.predicted.total
        for result in group[1:]:
            total += result.require(Account).predicted.total
        if self.rule == "bounded":
            errors = [result.require(Sensitivity).smallest_error for result in group]
            worst = {unit: max(filter(None, (each[unit] for each in errors)), default=None) for unit in errors[0]}
            return f"{opening}, {total.payload:,} bytes of payload, all verified; counters agree; {would_catch(worst)}."
        if self._byte_source is None:
            unchecked = "Bytes were not checked where a port has no byte counters."
            return f"{opening}, {total.packets:,} packets; {AGREE_EXACTLY}; payload verified. {unchecked}"
        text = f"{opening}, {total.bytes:,} bytes; {AGREE_EXACTLY}; payload verified."
        if self._byte_source == NFTABLES:
            text += " nftables counted the bytes."
        return text


class DeliveredOnly(CountersUnchecked, frozen=True):
    """On iWARP: all arrived, and nothing says what the counters should show."""

    def summarise(self, group: list[Result]) -> str:
        return f"{pairs_covered(group)}: in {counted(len(group), 'workload')} {STREAM_DELIVERED}"


def would_catch(error: dict[str, int | None]) -> str:
    sizes = (counted(size, unit.removesuffix("s")) for unit, size in error.items() if size)
    return f"an error of {' or '.join(sizes)} would have shown"


def sum_of_parts(parts: dict[str, int]) -> str:
    return " + ".join(f"{size:,} {name}" for name, size in {**parts, "resends": 0}.items())


def _figure(value: int | None) -> str:
    return "absent" if value is None else f"{value:,}"


def account_of(transfer: Transfer) -> Account:
    account = Account(transfer.rule, transfer.prediction, {}, {}, {}, _resent_bytes(transfer), transfer.verified)
    for side, movement in (("requester", transfer.movements[0]), ("responder", transfer.movements[-1])):
        account.counted[side] = {figure: change.value for figure, change in movement.traffic.items()}
        account.sources[side] = {figure: change.source for figure, change in movement.traffic.items()}
        account.deltas[side] = movement.differences
    return account


def bounds_of(transfer: Transfer) -> Bounds:
    bounds = []
    for each in transfer.crossings:
        for unit, seen, span in (
            ("packets", each.packets, each.allowed_packets),
            ("bytes", each.bytes, each.allowed_bytes),
        ):
            figure = f"{each.side}_{unit}"
            background = round(each.movement.background_rate(figure), 1)
            if seen is not None:
                bounds.append(Bound(each.movement.port.id.host, figure, seen, span.least, span.most, background))
    return Bounds(bounds)


def smallest_error(transfer: Transfer) -> dict[str, int | None]:
    data = transfer.data_crossings
    sizes = (each.smallest_byte_error for each in data if each.bytes is not None)
    return {"packets": 1 + max(each.allowance("packets") for each in data), "bytes": max(sizes, default=None)}


def _resent_bytes(transfer: Transfer) -> int | None:
    if transfer.job.transport != "rc" or not (transfer.resend_signs or transfer.device_drops):
        return 0
    sent = [direction.sent("bytes") for direction in transfer.directions]
    if None in sent:
        return None
    return max(0, sum(filter(None, sent)) - transfer.prediction.total.bytes)
