"""A fleet of testinfra hosts."""

import shlex
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from rdmacheck.engine.bundle import PYTHON_FLAGS, build_script, read_answer
from rdmacheck.engine.fleet import CALL_SECONDS, Fleet, NodeError, NodeFunction, Reply, Requests, UnreachableError
from rdmacheck.engine.testinfra.host_keys import check_host_keys

_AT_ONCE = 32
_IN_PLAIN_WORDS = {"No existing session": "its ssh server did not answer"}


def host_name(host: Any) -> str:
    return str(host.backend.get_hostname())


class TestinfraFleet(Fleet):
    def __init__(self, hosts: Iterable[Any]) -> None:
        self._hosts = {host_name(host): host for host in hosts}
        self.hosts = list(self._hosts)
        self._variables: dict[str, Mapping[str, Any]] = {}

    def variable(self, host: str, name: str) -> Any:
        """Only `ansible://` has an inventory."""
        backend = self._hosts[host].backend
        if host not in self._variables:
            self._variables[host] = backend.get_variables() if backend.HAS_RUN_ANSIBLE else {}
        return self._variables[host].get(name)

    def run(self, function: NodeFunction, requests: Requests, seconds: float | None = CALL_SECONDS) -> Iterator[Reply]:
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            calls = [pool.submit(self._call, function, *each, seconds or CALL_SECONDS) for each in requests.items()]
            for call in as_completed(calls):
                yield call.result()
        finally:
            # On Ctrl-C, the agents are to be stopped at once and not waited for.
            pool.shutdown(wait=False, cancel_futures=True)

    def _call(self, function: NodeFunction, host: str, arguments: Mapping[str, Any], seconds: float) -> Reply:
        check_host_keys(self._hosts[host].backend)
        python = str(self.variable(host, "ansible_python_interpreter") or "auto")
        if python.startswith("auto") or "{{" in python:
            python = "python3"
        # The script goes on the command line because testinfra has no standard input.
        command = f"{python} {PYTHON_FLAGS} -c {shlex.quote(build_script(function.entry, arguments))}"
        try:
            outcome = _run(self._hosts[host], command, seconds)
            return Reply(host, read_answer(outcome.stdout, outcome.stderr))
        except NodeError as error:
            return Reply(host, error=error)


def _run(host: Any, command: str, seconds: float) -> Any:
    """testinfra has no timeout, so the command runs in a thread that can be left behind."""
    outcomes: list[Any] = []

    def run() -> None:
        try:
            outcomes.append(host.run(f"timeout {seconds:g} {command}"))
        except Exception as error:  # Each back end has its own errors for a host that it cannot reach.
            outcomes.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds + 10)
    if not outcomes:
        raise UnreachableError(f"no answer within {seconds:g} s")
    if isinstance(error := outcomes[0], Exception):
        # The ssh back end raises its whole result, script and all.
        ssh_complaint = getattr(error.args[0], "stderr", None) if error.args else None
        reason = (ssh_complaint or "").strip().rpartition("\n")[2] or str(error) or repr(error)
        raise UnreachableError(_IN_PLAIN_WORDS.get(reason) or " ".join(reason.split())[:500])
    return outcomes[0]
