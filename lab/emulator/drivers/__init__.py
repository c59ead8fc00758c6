"""One module for each adapter's manners, and the table of profiles. Nothing outside tests a profile's name."""

from . import bnxt_re, erdma, irdma, mlx5, rxe

_TABLE = (
    *rxe.PROFILES,
    erdma.PROFILE,
    mlx5.PROFILE,
    bnxt_re.PROFILE,
    irdma.PROFILE,
)

PROFILES = {profile.name: profile for profile in _TABLE}
DEFAULT_PROFILE = _TABLE[0].name
FAULTS = tuple(dict.fromkeys(fault for profile in _TABLE for fault in profile.faults))
OPTIONS = {name: option for profile in _TABLE for name, option in profile.driver.options.items()}
LIVE_OPTIONS = tuple(name for name, option in OPTIONS.items() if option.live)


def profiles_with(option: str) -> str:
    """For messages: the profiles that have an option."""
    return " or ".join(profile.name for profile in _TABLE if option in profile.driver.options)
