"""Tell which driver a device has. Its name is never used, because anyone can change that."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from rdmacheck.catalogue.driver import Driver
from rdmacheck.catalogue.loading import drivers, unknown_driver


def recognise(
    counters: Iterable[str] = (), module: str | None = None, parent: str | None = None, model: str | None = None
) -> Driver:
    """By the module that its driver link names, else by the names of its counters, else by its model."""
    if parent:
        # Older kernels link a software device to the driver of its parent interface.
        return _by_counters(set(counters)) or _first(lambda driver: driver.has_parent)
    if module:
        # A link to some other driver settles it, however familiar the counters' names look.
        return _first(lambda driver: module in driver.modules)
    return _by_counters(set(counters)) or _first(lambda driver: _is_model_of(driver, model or ""))


def _first(fits: Callable[[Driver], bool]) -> Driver:
    return next(filter(fits, drivers().values()), unknown_driver())


def _is_model_of(driver: Driver, model: str) -> bool:
    return any(fnmatchcase(model, pattern) for pattern in driver.models)


def _by_counters(names: set[str]) -> Driver | None:
    def score(driver: Driver) -> tuple[int, int]:
        return len(names.intersection(driver.signatures)), len(names.intersection(driver.weak_signatures))

    best = max(drivers().values(), key=score)
    return best if any(score(best)) else None
