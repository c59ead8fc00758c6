"""What each driver's counters mean. The facts are the TOML files under `data/`."""

from rdmacheck.catalogue.drivers import Counter, Driver, Kind, drivers, recognise
from rdmacheck.catalogue.traffic import Figure, traffic

__all__ = ["Counter", "Driver", "Figure", "Kind", "drivers", "recognise", "traffic"]
