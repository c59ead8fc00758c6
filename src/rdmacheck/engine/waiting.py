"""Say whom a call waits for, once the replies have stopped coming."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator

from rdmacheck.engine.fleet import Reply
from rdmacheck.support import hostlist
from rdmacheck.support.text import counted, listed

#: Longer than a host is asked to hold its answer back.
QUIET_SECONDS = 15.0
_LONGEST_NAMES = 200


def in_short(hosts: Iterable[str]) -> str:
    names = sorted(hosts)
    folded = hostlist.fold(names)
    return folded if len(folded) <= _LONGEST_NAMES else f"{counted(len(names), 'host')} ({listed(names)})"


def telling(replies: Iterable[Reply], hosts: Iterable[str], say: Callable[[str], None]) -> Iterator[Reply]:
    """The replies of `hosts`. `say` is called from another thread."""
    awaited, has_ended, last_news = set(hosts), threading.Event(), time.monotonic()

    def watch() -> None:
        nonlocal last_news
        while not has_ended.wait(1.0):
            if time.monotonic() - last_news >= QUIET_SECONDS:
                say(f"Waiting for an answer from {in_short(awaited.copy())}")
                last_news = time.monotonic()

    threading.Thread(target=watch, daemon=True).start()
    try:
        for reply in replies:
            awaited.discard(reply.host)
            last_news = time.monotonic()
            yield reply
    finally:
        has_ended.set()
