"""Load policies, check the names in them, and work out the rules for one host."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from rdmacheck.audit.policy.thresholds import is_threshold_file, parse_thresholds
from rdmacheck.audit.samples import FACTS
from rdmacheck.catalogue import drivers
from rdmacheck.catalogue.perfquery_names import NAMES, sysfs_name
from rdmacheck.counters.readings import names_in
from rdmacheck.errors import InputError
from rdmacheck.evidence.snapshot import Snapshot
from rdmacheck.support.files import read_text
from rdmacheck.support.text import suggestion

if TYPE_CHECKING:
    from rdmacheck.audit.policy.schema import Document, Expectation, Rules, Waiver

KeyPath = tuple[Any, ...]

_PROBLEMS = {
    "model_type": "keys with values are needed here",
    "dict_type": "keys with values are needed here",
    "missing": "this key is needed",
}


@dataclass(frozen=True)
class _Origin:
    name: str
    #: The YAML that it came from, for line numbers.
    text: str = ""

    def error(self, path: KeyPath, problem: str) -> InputError:
        keys = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")
        place = (self.name, f"line {self._line(path)}" if self.text else "", keys)
        return InputError(": ".join(filter(None, (*place, problem))))

    def _line(self, path: KeyPath) -> int:
        import yaml

        node: Any = yaml.compose(self.text, yaml.SafeLoader)
        line: int = node.start_mark.line
        for key in path:
            if isinstance(node, yaml.SequenceNode) and isinstance(key, int):
                node = node.value[key]
                line = node.start_mark.line
            elif isinstance(node, yaml.MappingNode):
                for name, value in node.value:
                    if str(name.value).lower() == str(key).lower():
                        node, line = value, name.start_mark.line
        return line + 1


@dataclass(frozen=True, eq=False)
class Comparison:
    """One entry of a `same`. The hosts that it applies to share this object, and are compared with each other."""

    name: str
    devices: Sequence[str]
    group: str

    def __str__(self) -> str:
        return f"{self.name} in the group '{self.group}'"


def _fact_or_counter(name: str) -> str:
    fact = name.lower().replace("-", "_")
    return fact if fact in FACTS else sysfs_name(name) or name


@dataclass(frozen=True)
class _Layer:
    document: Document
    origin: _Origin

    def sections(self) -> Iterator[tuple[KeyPath, Rules]]:
        yield (), self.document
        yield from ((("groups", name), rules) for name, rules in self.document.groups.items())

    def sections_for(self, groups: Iterable[str]) -> Iterator[tuple[KeyPath, Rules]]:
        """Those that apply to a host, in the document's order. There may be one for every rack."""
        yield (), self.document
        for name in sorted(self._positions.keys() & groups, key=self._positions.__getitem__):
            yield ("groups", name), self.document.groups[name]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.document.groups)}

    @cached_property
    def comparisons(self) -> dict[KeyPath, list[Comparison]]:
        """By section."""
        found = {}
        for path, rules in self.sections():
            group = path[1] if path else "all"
            found[path] = [Comparison(_fact_or_counter(same.name), same.devices, group) for same in rules.same]
        return found


@dataclass(frozen=True)
class Policy:
    """Policy documents, of which a later one overrides an earlier one."""

    layers: tuple[_Layer, ...] = ()

    def then(self, later: Policy) -> Policy:
        return Policy(self.layers + later.layers)

    def documents(self) -> list[Any]:
        """As plain values, from each of which `parse_policy` makes the same rules again."""
        return [layer.document.model_dump(mode="json", exclude_unset=True) for layer in self.layers]


@dataclass
class HostRules:
    """All that applies to one host. Counters have their names in sysfs."""

    expect: Sequence[Expectation] = ()
    maximum: dict[str, int] = field(default_factory=dict)
    per_hour: dict[str, float] = field(default_factory=dict)
    waivers: list[Waiver] = field(default_factory=list)
    #: The keys of `JobLimits` that are set.
    job: dict[str, float] = field(default_factory=dict)
    minimum: dict[str, int] = field(default_factory=dict)
    same: list[Comparison] = field(default_factory=list)

    def limits(self, counter: str) -> bool:
        return counter in self.maximum or counter in self.per_hour

    def mentions(self, counter: str) -> bool:
        return self.limits(counter) or counter in self.minimum or any(each.name == counter for each in self.same)

    def add(self, rules: Rules) -> None:
        if "expect" in rules.model_fields_set:
            self.expect = rules.expect
        for name, limit in rules.limits.items():
            if limit.min is not None:
                self.minimum[sysfs_name(name) or name] = limit.min
            if limit.max is not None:
                self.maximum[sysfs_name(name) or name] = limit.max
            if limit.per_hour is not None:
                self.per_hour[sysfs_name(name) or name] = limit.per_hour
        self.waivers += rules.waivers
        self.job |= rules.job.model_dump(exclude_none=True)


def _layer(data: Any, origin: _Origin) -> _Layer:
    from pydantic import ValidationError

    from rdmacheck.audit.policy.schema import Document

    try:
        return _Layer(Document.model_validate({} if data is None else data), origin)
    except ValidationError as failure:
        error = failure.errors()[0]
    path, problem = error["loc"], error["msg"].removeprefix("Value error, ")
    if unknown_key := re.match("unknown key '(.*?)'", problem):
        path += (unknown_key[1],)
    elif path == ("format",):
        problem = "this rdmacheck reads policy format 1 only"
    raise origin.error(path, _PROBLEMS.get(error["type"], problem))


def parse_policy(data: Any, source: str = "policy") -> Policy:
    """A policy from plain values, as a YAML file would give them."""
    return Policy((_layer(data, _Origin(source)),))


def _load_layer(path: Path) -> _Layer:
    # Imported here, like the schema, so that an audit with no policy starts without them.
    from rdmacheck.support.strict_yaml import parse_yaml

    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path}: the policy is empty; if that is meant, put a comment in it")
    if is_threshold_file(text):
        limits = {name: {"max": value} for name, value in parse_thresholds(text, str(path)).items()}
        return _layer({"limits": limits}, _Origin(str(path)))
    return _layer(parse_yaml(text, path), _Origin(str(path), text))


def load_policy(*paths: Path) -> Policy:
    """Each file is a YAML policy or an `ibqueryerrors` threshold file."""
    return Policy(tuple(map(_load_layer, paths)))


def _counters_in(snapshot: Snapshot) -> set[str]:
    names: set[str] = set()
    for host in snapshot.hosts.values():
        for device in host.devices.values():
            for _, folders in device.counter_owners():
                names.update(names_in(folders))
    return names


class Rulebook:
    """A policy together with the policies that the inventory gave the snapshot's hosts."""

    def __init__(self, policy: Policy, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._layers = policy.layers
        self._inventory_layers: dict[bytes, _Layer] = {}
        self._known_counters: set[str] = set()
        for layer in self._layers:
            self._check_names(layer)

    @cached_property
    def counters_present(self) -> set[str]:
        return _counters_in(self._snapshot)

    def for_host(self, name: str) -> HostRules:
        groups = {"all", *self._snapshot.hosts[name].groups}
        rules = HostRules()
        for layer in (*self._inventory_layer(name), *self._layers):
            for path, section in layer.sections_for(groups):
                rules.add(section)
                rules.same += layer.comparisons[path]
        return rules

    def unusable_groups(self) -> list[str]:
        """The policy's groups, if the snapshot was taken without an inventory and so has none."""
        if self._snapshot.groups is not None:
            return []
        return sorted({group for layer in self._layers for group in layer.document.groups} - {"all"})

    def _inventory_layer(self, name: str) -> list[_Layer]:
        data = self._snapshot.hosts[name].policy
        if data is None:
            return []
        key = msgspec.json.encode(data)
        if key not in self._inventory_layers:
            self._inventory_layers[key] = _layer(data, _Origin(f"the variable rdmacheck_policy of {name}"))
            self._check_names(self._inventory_layers[key])
        return [self._inventory_layers[key]]

    def _check_names(self, layer: _Layer) -> None:
        groups = self._snapshot.groups
        for path, rules in layer.sections():
            if path and groups is not None and path[1] not in ("all", *groups):
                raise layer.origin.error(path, "the inventory has no such group" + suggestion(path[1], groups))
            for name in rules.limits:
                self._check_counter(name, layer, (*path, "limits", name))
            for index, same in enumerate(rules.same):
                if _fact_or_counter(same.name) not in FACTS:
                    self._check_counter(same.name, layer, (*path, "same", index), also=FACTS)
            for index, waiver in enumerate(rules.waivers):
                if waiver.counter and waiver.counter not in FACTS:
                    self._check_counter(waiver.counter, layer, (*path, "waivers", index, "counter"), also=FACTS)

    def _check_counter(self, name: str, layer: _Layer, path: KeyPath, also: Sequence[str] = ()) -> None:
        if not self._known_counters:
            catalogued = {name for driver in drivers().values() for name in driver.described_names()}
            self._known_counters = {name for name in catalogued if not {"*", "?"} & set(name)}
            self._known_counters |= self.counters_present
        if name not in self._known_counters and not sysfs_name(name):
            hint = suggestion(name, [*self._known_counters, *NAMES, *also])
            raise layer.origin.error(path, f"no driver in the catalogue and no host has a counter '{name}'{hint}")
