"""What each emulated driver does differently, and which faults it can rehearse."""

from __future__ import annotations

from typing import NamedTuple

COUNTER_SKEW = "counter-skew"
PACKET_SKEW = "packet-skew"
PMA_SKEW = "pma-skew"
CORRUPT_PAYLOAD = "corrupt-payload"
MULTICAST_LEAK = "multicast-leak"
BAD_MAGIC = "bad-magic"
POOL_EXHAUSTED = "pool-exhausted"
COMMAND_TIMEOUT = "command-timeout"

_RXE_FAULTS = (PACKET_SKEW, CORRUPT_PAYLOAD, MULTICAST_LEAK)
_ERDMA_FAULTS = (BAD_MAGIC, POOL_EXHAUSTED, COMMAND_TIMEOUT)
FAULTS = (COUNTER_SKEW, PMA_SKEW, *_RXE_FAULTS, *_ERDMA_FAULTS)


class Profile(NamedTuple):
    name: str
    driver: str = "rxe"
    faults: tuple[str, ...] = (COUNTER_SKEW, PMA_SKEW, *_RXE_FAULTS)
    byte_counters: bool = True
    pma: bool = True
    #: rxe leaves the header of a PMA reply zeroed.
    pma_reply_header: bool = False
    multicast: bool = True
    #: Attaching joins the IP group, and the device itself copies to local members other than the sender.
    multicast_loopback: bool = False
    #: ECN marks are answered with congestion notifications, and optional counters count both.
    congestion: bool = False
    #: Taking the netdev down fails every queue pair, QP 1 too, until the device is made again.
    down_fails_queue_pairs: bool = False
    counts_created_down: bool = False


PROFILES = {
    profile.name: profile
    for profile in (
        Profile("rxe-7.3"),
        Profile(
            "rxe-6.12",
            faults=_RXE_FAULTS,
            byte_counters=False,
            pma=False,
            down_fails_queue_pairs=True,
            counts_created_down=True,
        ),
        Profile("rxe-next", pma_reply_header=True, multicast_loopback=True, congestion=True),
        Profile(
            "erdma",
            driver="erdma",
            faults=(COUNTER_SKEW, PACKET_SKEW, CORRUPT_PAYLOAD, *_ERDMA_FAULTS),
            pma=False,
            multicast=False,
        ),
    )
}
