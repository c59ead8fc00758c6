"""Slurm on a namespace lab: a slurmd on each node, and slurmctld on the *head*, where the user's commands run too.

The head is the fabric's network with this machine's files. Each machine of the lab has its own /etc/slurm, which also
holds its munge socket, state and logs. So the lab cannot meet a Slurm that this machine really belongs to.
"""

from __future__ import annotations

import json
import os
import pwd
import secrets
import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rdmacheck.errors import InputError, RdmacheckError

from .host import find_program
from .site import Site
from .spec import FABRIC_ADDRESS, HEAD

FOLDER = "/etc/slurm"
#: On each node. It does nothing until it is replaced.
PROLOG = f"{FOLDER}/prolog"
_PROGRAMS = ("munged", "slurmctld", "slurmd", "srun")
_READY_SECONDS = 300
_LOG_LINES = 10

# Nodes have no cgroups of their own. The long time-outs are for a busy machine, on which no node should be set down.
_CONFIG = """\
ClusterName=lab
SlurmctldHost={head}({address})
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmdLogFile={folder}/slurmd.log
Prolog={prolog}
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=512
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,bf_interval=2
SrunPortRange=60001-63000
SlurmdTimeout=600
ReturnToService=2
{nodes}
PartitionName=lab Nodes=ALL Default=YES State=UP
"""
_NODE = "NodeName={node.name} NodeAddr={node.management_address} CPUs=2 RealMemory=2048"
_MUNGED = (
    f"--force --key-file={FOLDER}/munge.key --socket={FOLDER}/munge.socket --pid-file={FOLDER}/munge.pid"
    f" --log-file={FOLDER}/munge.log --seed-file={FOLDER}/munge.seed --group-update-time=-1"
)


def require_programs() -> None:
    for name in _PROGRAMS:
        find_program(name)
    if not Path(FOLDER).is_dir():
        raise RdmacheckError(f"the lab needs the folder {FOLDER}, which Debian's slurm-client makes; it may be empty")


def start_head(site: Site) -> None:
    """Before the nodes, so that each slurmd registers at its first try."""
    folder = _head_folder(site)
    folder.mkdir()
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_text(secrets.token_hex(64))
    (folder / "slurm.conf").write_text(_config(site))
    (folder / "hosts").write_text(site.hosts_file())
    # Whatever the umask: the commands of `--user` read these.
    for path in folder, folder / "slurm.conf", folder / "hosts":
        path.chmod(0o755)
    mounts = {FOLDER: str(folder), "/etc/hosts": str(folder / "hosts")}
    config = {"name": HEAD, "control": str(site.runtime / "control"), "mounts": mounts}
    _head_config(site).write_text(json.dumps(config))
    daemons = f"{find_program('munged')} {_MUNGED} && exec {find_program('slurmctld')} -D"
    site.fabric.spawn(head_command(site, ["/bin/sh", "-c", daemons]), site.slurm_log)


def add_to_node(site: Site, config: dict[str, Any]) -> None:
    """Have the namespace node that `config` describes start munged and slurmd."""
    shared = {f"{FOLDER}/{name}": (_head_folder(site) / name).read_text() for name in ("slurm.conf", "munge.key")}
    config["folders"] = [FOLDER]
    # slurmd would look for the cgroups' version, and stop on finding none.
    config["files"] |= {**shared, f"{FOLDER}/cgroup.conf": "CgroupPlugin=cgroup/v1\n", PROLOG: "#!/bin/sh\n"}
    steps = [
        f"/bin/chmod 755 {FOLDER}/slurm.conf {PROLOG}",
        f"{find_program('munged')} {_MUNGED}",
        f"{{ {find_program('slurmd')} || ! /bin/cat {FOLDER}/slurmd.log; }}",
        f"exec {shlex.join(config['command'])}",
    ]
    config["command"] = ["/bin/sh", "-c", " && ".join(steps)]


def wait_until_idle(site: Site) -> None:
    deadline = time.monotonic() + _READY_SECONDS
    sinfo = head_command(site, [find_program("sinfo"), "--noheader", "--Node", "--format=%T"])
    while (states := site.fabric.run(sinfo, check=False)).stdout.split() != ["idle"] * len(site.nodes):
        log = site.slurm_log.read_text(errors="replace").splitlines()
        if time.monotonic() > deadline or any("fatal:" in line for line in log):
            said = [*log[-_LOG_LINES:], *states.stderr.splitlines()]
            raise RdmacheckError("\n".join([f"Slurm did not start on every node; from {site.slurm_log}:", *said]))
        time.sleep(0.2)


def head_command(site: Site, argv: Sequence[str | Path], user: str | None = None) -> list[str]:
    """The command that becomes `argv` on the head, from inside the fabric or outside."""
    words = [*_become(user), *map(str, argv)]
    return [find_program("python3"), "-IS", str(site.script("machine.py")), "head", str(_head_config(site)), *words]


def _become(user: str | None) -> list[str]:
    if user is None:
        return []
    try:
        account = pwd.getpwnam(user)
    except KeyError:
        raise InputError(f"this machine has no user {user!r}") from None
    if account.pw_uid == os.geteuid():
        return []
    if os.geteuid() != 0:
        raise InputError("only root can run a command as another user")
    return [find_program("setpriv"), f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--init-groups"]


def _config(site: Site) -> str:
    nodes = "\n".join(_NODE.format(node=node) for node in site.nodes)
    user = pwd.getpwuid(os.geteuid()).pw_name
    return _CONFIG.format(head=HEAD, address=FABRIC_ADDRESS, user=user, folder=FOLDER, prolog=PROLOG, nodes=nodes)


def _head_folder(site: Site) -> Path:
    return site.runtime / "slurm"


def _head_config(site: Site) -> Path:
    return site.runtime / f"{HEAD}.json"
