"""Find a counter by its name alone, on any driver, however it is spelt."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from ansible_collections.rdmacheck.fabric.plugins.module_utils.counters.ethtool import FLOW_CONTROL_WORDS
from rdmacheck.catalogue.driver import NARROW_SUFFIX, Counter
from rdmacheck.catalogue.loading import drivers, standard, unknown_driver
from rdmacheck.catalogue.perfquery_names import sysfs_name


@dataclass(frozen=True)
class Entry:
    #: As the catalogue has it, so perhaps a shell pattern.
    name: str
    #: `counters`, `hw_counters`, `interface`, `netdev`, `pcie`, `details` or `mlxlink`.
    folder: str
    counter: Counter
    #: None where any driver may have it.
    driver: str | None = None

    @property
    def is_pattern(self) -> bool:
        return "*" in self.name or "?" in self.name


@cache
def entries() -> list[Entry]:
    """Every counter of the catalogue."""
    return [*_of_any_driver(), *_of_each_driver()]


def _of_any_driver() -> Iterator[Entry]:
    plain = unknown_driver()
    tables = {
        "counters": standard().counters,
        "interface": plain.common["interface"],
        "netdev": {f"*{word}*": plain.common["netdev"]["*"] for word in FLOW_CONTROL_WORDS},
        "pcie": plain.common["pcie"],
        "details": plain.common["details"],
        "mlxlink": plain.common["mlxlink"],
        "hw_counters": plain.counters,
    }
    for folder, counters in tables.items():
        yield from (Entry(name, folder, counter) for name, counter in counters.items())


def _of_each_driver() -> Iterator[Entry]:
    for driver in drivers().values():
        for name, counter in driver.counters.items():
            if name not in unknown_driver().counters:
                yield Entry(name, "hw_counters", counter, driver.name)


def loosely(name: str) -> str:
    """Without letter case and separators."""
    return re.sub(r"[\s_-]", "", name).lower()


def look_up(typed: str) -> list[Entry]:
    """`typed` may be perfquery's name or a path. Patterns are tried last, and as in an audit the first one holds."""
    name = typed.strip().rpartition("/")[2].removesuffix(NARROW_SUFFIX)
    wanted = loosely(sysfs_name(name) or name)
    if named := [entry for entry in entries() if loosely(entry.name) == wanted]:
        return named
    by_driver: dict[str | None, Entry] = {}
    for entry in entries():
        if entry.is_pattern and _fits(name, entry):
            by_driver.setdefault(entry.driver, entry)
    return list(by_driver.values())


def _fits(name: str, entry: Entry) -> bool:
    # In any letter case, a driver's `*Error` would claim every misspelt counter of the others.
    if entry.driver and entry.name.startswith("*"):
        return fnmatchcase(name, entry.name)
    return fnmatchcase(name.lower(), entry.name.lower())
