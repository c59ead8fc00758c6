"""Run reads that may never return, each in a process of its own.

A thread would not do: one that is stuck in the kernel keeps the whole process, and so the ssh session, from ending.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` adds only enums, which are slow to import.
import marshal
import os
import select
import time

from .light_typing import Any, Callable, Iterator, Mapping

_LENGTH_BYTES = 4
_ANSWER, _FAILURE, _END = range(3)


def _serve(job: Callable[[], Iterator[Any]], pipe: int, seconds: float) -> None:
    # Ends a child whose parent was killed first.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(int(seconds) + 2)
    # Whoever waits for the parent's output must not wait for a stuck child.
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null, descriptor)
    with open(pipe, "wb") as stream:

        def send(kind: int, value: Any) -> None:
            frame = marshal.dumps((kind, value))
            stream.write(len(frame).to_bytes(_LENGTH_BYTES, "big") + frame)
            stream.flush()

        try:
            for answer in job():
                send(_ANSWER, answer)
            send(_END, None)
        except Exception as error:
            send(_FAILURE, repr(error))


def _start(job: Callable[[], Iterator[Any]], seconds: float) -> tuple[int, int]:
    read_end, write_end = os.pipe()
    pid = os.fork()
    if not pid:
        try:
            _serve(job, write_end, seconds)
        finally:
            os._exit(0)
    os.close(write_end)
    return read_end, pid


def _outcome(data: bytes, unfinished: str) -> tuple[Any, str | None]:
    answer = None
    while data:
        end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "big")
        if end > len(data):
            break
        kind, value = marshal.loads(data[_LENGTH_BYTES:end])
        if kind != _ANSWER:
            return answer, value
        answer, data = value, data[end:]
    return answer, unfinished


def _drain(received: dict[int, bytes], deadline: float) -> set[int]:
    """Read every pipe to its end, and return those still open at the deadline."""
    waiting = set(received)
    poller = select.poll()
    for pipe in waiting:
        poller.register(pipe, select.POLLIN)
    while waiting:
        ready = poller.poll(max(0.0, deadline - time.monotonic()) * 1000)
        if not ready:
            break
        for pipe, _unused in ready:
            chunk = os.read(pipe, 1 << 16)
            received[pipe] += chunk
            if not chunk:
                poller.unregister(pipe)
                waiting.remove(pipe)
    return waiting


def run_isolated(jobs: Mapping[str, Callable[[], Iterator[Any]]], seconds: float) -> dict[str, tuple[Any, str | None]]:
    """Run all the jobs at once, so that any number of stuck ones cost one deadline.

    A job yields ever more complete answers of plain values. Its outcome is the last one, and why it did not finish.
    """
    children = {name: _start(job, seconds) for name, job in jobs.items()}
    received = {pipe: b"" for pipe, _unused in children.values()}
    stuck = _drain(received, time.monotonic() + seconds)
    outcomes = {}
    for name, (pipe, pid) in children.items():
        os.close(pipe)
        if pipe in stuck:
            os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, os.WNOHANG if pipe in stuck else 0)
        reason = f"a read did not return within {seconds:g} s" if pipe in stuck else "its reader was killed"
        outcomes[name] = _outcome(received[pipe], reason)
    return outcomes
