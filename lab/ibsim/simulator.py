"""Drive ibsim's console, opensm and ibportstate on the lab's node."""

from __future__ import annotations

import re
from pathlib import Path

from rdmacheck.errors import RdmacheckError

from .. import remote
from ..host import find_program
from ..site import Site

#: On the node.
FOLDER = "/run/ibsim"
KEEPER = f"{FOLDER}/simulator.py"
_SECONDS = 900
_COMPLAINT = re.compile(r"^# (nodeid|can't|bad|error|unlink|port \d+ at).*", re.MULTILINE)


def net_file_of(site: Site) -> Path:
    return site.runtime / "subnet.net"


class Simulator:
    def __init__(self, site: Site) -> None:
        self._site, self._node = site, site.nodes[0].name

    def tell(self, *commands: str, check: bool = True) -> str:
        """Run console commands. It returns only once ibsim is ready."""
        command = f"{find_program('python3')} -IS {KEEPER} tell || {{ tail -n 3 {FOLDER}/log >&2; exit 1; }}"
        said = self._run(command, "".join(f"{each}\n" for each in commands))
        if check and (complaint := _COMPLAINT.search(said)):
            raise RdmacheckError(f"ibsim refused a command: {complaint[0]}")
        return said

    def run_manager(self) -> None:
        """One pass leaves LIDs and routes in place. A manager that stayed would repair some faults as they are set."""
        log = f"{FOLDER}/opensm.log"
        opensm = f"{find_program('opensm')} --once --config /dev/null --erase_log_file -d2 --log_file {log}"
        environment = f"OSM_TMP_DIR={FOLDER} OSM_CACHE_DIR={FOLDER}"
        verdict = f"grep -q 'SUBNET UP' {log} || {{ tail -n 5 {log} >&2; exit 1; }}"
        self._run(f"{environment} timeout {_SECONDS - 10} {opensm} >/dev/null 2>&1; {verdict}")

    def lid_of(self, name: str, port: int) -> int:
        """A switch has it on port 0."""
        found = re.search(rf"^\w+\t\[{port}\].*\blid (\d+)", self.tell(f'Dump "{name}"'), re.MULTILINE)
        if found is None or not int(found[1]):
            raise RdmacheckError(f"{name} has no LID, as no cable leads to it")
        return int(found[1])

    def set_port(self, lid: int, port: int, setting: str) -> None:
        self._run(f"{find_program('ibportstate')} {lid} {port} {setting}")

    def _run(self, command: str, text: str = "") -> str:
        done = remote.run(self._site, self._node, command, input=text, timeout=_SECONDS, check=False)
        if done.returncode:
            raise RdmacheckError(f"in the simulated subnet: {done.stderr.strip() or done.stdout.strip()}")
        return done.stdout
