"""Read the catalogue's files."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from rdmacheck.catalogue.driver import Counter, Driver
from rdmacheck.errors import InputError
from rdmacheck.support.files import read_text
from rdmacheck.support.text import suggestion

_DATA = Path(__file__).parent / "data"
#: At the top of a file, these are the defaults for its counters.
_COUNTER_DEFAULTS = ("width", "overflow")


class _Tables(msgspec.Struct):
    """The parts of a file that are not yet in the shape of a `Driver`."""

    #: By category, then by name.
    counters: dict[str, dict[str, str | dict[str, Any]]] = {}
    capabilities: dict[str, Any] = {}
    emulated: dict[str, dict[str, Any]] = {}


@cache
def _categories() -> dict[str, Any]:
    return tomllib.loads(read_text(_DATA / "categories.toml"))


def _counter(category: str, entry: str | dict[str, Any], **defaults: Any) -> Counter:
    if category not in _categories():
        raise ValueError(f"there is no category '{category}'{suggestion(category, _categories())}")
    own = {"meaning": entry} if isinstance(entry, str) else entry
    return msgspec.convert({**_categories()[category], **defaults, **own, "category": category}, Counter)


def _load(name: str | None, path: Path) -> Driver:
    try:
        keys = tomllib.loads(read_text(path))
        defaults = {key: keys.pop(key) for key in _COUNTER_DEFAULTS if key in keys}
        tables = msgspec.convert(keys, _Tables)
        counters: dict[str, Counter] = {}
        for category, entries in tables.counters.items():
            for aliases, entry in entries.items():
                counters |= dict.fromkeys(aliases.split("|"), _counter(category, entry, **defaults))
        emulated = {profile: tables.capabilities | own for profile, own in tables.emulated.items()}
        driver = msgspec.convert({**keys, "name": name, "emulated": emulated, "counters": {}}, Driver)
        return replace(driver, counters=counters)
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}") from None


def _with_common_counters(driver: Driver) -> Driver:
    pma = standard().counters.items()
    common = {
        "counters": {name: replace(counter, overflow=driver.standard_overflow) for name, counter in pma},
        "counters_ext": {name: replace(counter, width=64) for name, counter in pma},
        "netdev": {"*": _counter("congestion", "pause or priority flow control on the interface")},
        "interface": _shared("interface"),
        "ethtool": _shared("interface"),
        "pcie": _shared("pcie"),
        # Only pasted output has these three.
        "details": _shared("details"),
        "mlxlink": _shared("mlxlink"),
        "statistics": {"*": _counter("traffic", "another statistic of the interface's driver", optional=True)},
    }
    lifespan = _counter("setting", "how long the kernel caches these counters", unit="milliseconds")
    own = {**driver.counters, "lifespan": lifespan}
    if driver.software:
        own, common["counters"] = _kept_by_kernel(own), _kept_by_kernel(common["counters"])
    return replace(driver, common=common, counters=own)


def _kept_by_kernel(counters: dict[str, Counter]) -> dict[str, Counter]:
    return {name: replace(counter, kept_by_kernel=True) for name, counter in counters.items()}


@cache
def _shared(name: str) -> dict[str, Counter]:
    """Counters that no RDMA driver keeps, and that any device may have."""
    return _load(None, _DATA / f"{name}.toml").counters


@cache
def standard() -> Driver:
    """The PMA counters that any driver may have."""
    return _load(None, _DATA / "standard.toml")


@cache
def drivers() -> dict[str, Driver]:
    return load_drivers(_DATA / "drivers")


def load_drivers(folder: Path) -> dict[str, Driver]:
    found: dict[str, Driver] = {}
    for path in sorted(folder.glob("*.toml")):
        driver = _with_common_counters(_load(path.stem, path))
        if mistake := driver.mistake():
            raise InputError(f"{path}: {mistake}")
        for other in found.values():
            if claimed := set(other.modules) & set(driver.modules):
                raise InputError(f"{path}: the module {min(claimed)} is {other.name}'s already")
        found[path.stem] = driver
    return found


@cache
def unknown_driver() -> Driver:
    return _with_common_counters(Driver(None))


@cache
def unreleased_profiles() -> dict[str, str]:
    """The emulator's profiles that behave as no release does, each with its driver."""
    return {
        profile: name
        for name, driver in drivers().items()
        for profile, capabilities in driver.emulated.items()
        if not capabilities.is_released
    }


def profiles_with_kernel_drivers() -> set[str]:
    """The emulator's profiles in which only the card is emulated."""
    emulated = (each for driver in drivers().values() for each in driver.emulated.items())
    return {profile for profile, capabilities in emulated if capabilities.has_kernel_driver}
