"""What each driver can do and what its counters mean. The facts are the TOML files under `data/`.

Other code asks a driver what it can do, and never tests its name.
"""

from rdmacheck.catalogue.capabilities import Capabilities
from rdmacheck.catalogue.driver import FIGURES, Counter, Driver, Kind
from rdmacheck.catalogue.loading import drivers, profiles_with_kernel_drivers, standard, unreleased_profiles
from rdmacheck.catalogue.recognition import recognise

__all__ = [
    "FIGURES",
    "Capabilities",
    "Counter",
    "Driver",
    "Kind",
    "drivers",
    "profiles_with_kernel_drivers",
    "recognise",
    "standard",
    "unreleased_profiles",
]
