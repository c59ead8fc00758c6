"""Linux's software RoCE driver. The core counts under its names, so it only has to choose among them."""

from __future__ import annotations

from ..core.counters import BYTE_COUNTS, EVENT_COUNTS
from ..core.driver import Driver, Profile
from ..core.faults import CORRUPT_PAYLOAD, COUNTER_SKEW, MULTICAST_LEAK, PACKET_SKEW, PMA_SKEW


class Rxe(Driver):
    device_prefix = "rxe"
    counter_names: tuple[str, ...] = (*EVENT_COUNTS, *BYTE_COUNTS)

    def hardware_counters(self) -> dict[str, int]:
        return {name: self.device.counters.values[name] for name in self.counter_names}

    def sysfs_files(self, netdev: str) -> dict[str, str]:
        return {"parent": netdev}


class RxeWithoutBytes(Rxe):
    counter_names = EVENT_COUNTS


_OLD_FAULTS = (PACKET_SKEW, CORRUPT_PAYLOAD, MULTICAST_LEAK)
_RELEASED = Profile("rxe-7.3", Rxe, (COUNTER_SKEW, PMA_SKEW, *_OLD_FAULTS), pma=True)
PROFILES = (
    _RELEASED,
    Profile("rxe-6.12", RxeWithoutBytes, _OLD_FAULTS, down_fails_queue_pairs=True, counts_created_down=True),
    _RELEASED._replace(name="rxe-next", pma_reply_header=True, multicast_loopback=True, congestion=True),
)
