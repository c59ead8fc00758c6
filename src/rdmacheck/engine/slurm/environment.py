"""Slurm's environment variables: which job this is, and which of them our own commands may see."""

import os
import re

from rdmacheck.errors import InputError

_QUEUE_SECONDS = 60
#: They would shape our step like the user's tasks, put it in their container, or change what sinfo prints.
#: SSH_CONNECTION describes the login to this machine, and a node's agent would take it for its own.
_NOT_FOR_US = re.compile(r"_?(SLURM|SLURMD|SRUN|SALLOC|SINFO|SQUEUE|SCONTROL)_|SSH_CONNECTION$")
_FINDING_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
#: What a site may demand of a job. salloc reads each after SALLOC_, and srun after SLURM_.
_OF_A_JOB = (
    "ACCOUNT",
    "CONSTRAINT",
    "EXCLUSIVE",
    "GPUS_PER_NODE",
    "GRES",
    "MEM_PER_CPU",
    "MEM_PER_NODE",
    "PARTITION",
    "QOS",
    "RESERVATION",
    "TIMELIMIT",
    "WCKEY",
)


def own_job() -> str | None:
    """The id of the job that this process runs in."""
    return os.environ.get("SLURM_JOB_ID") or None


def own_job_parts() -> dict[str, str]:
    """The id of each part of a heterogeneous job, by the part's number. Any other job has none."""
    return _by_part("SLURM_JOB_ID")


def own_node_sets() -> list[str]:
    """The job's nodes when it began. Asking Slurm would lose an account's command to a slurmctld that is restarting."""
    return list(_by_part("SLURM_JOB_NODELIST").values()) or os.environ.get("SLURM_JOB_NODELIST", "").split()


def _by_part(variable: str) -> dict[str, str]:
    prefix = f"{variable}_HET_GROUP_"
    return {name.removeprefix(prefix): value for name, value in sorted(os.environ.items()) if name.startswith(prefix)}


def job_setting(name: str) -> str | None:
    return os.environ.get(f"SALLOC_{name}", os.environ.get(f"SLURM_{name}"))


def queue_seconds() -> int:
    given = job_setting("IMMEDIATE") or str(_QUEUE_SECONDS)
    if not re.fullmatch("[1-9][0-9]{0,5}", given):
        raise InputError(f"SLURM_IMMEDIATE or SALLOC_IMMEDIATE is '{given:.20}'; give the seconds to wait in the queue")
    return int(given)


def for_commands() -> dict[str, str]:
    return {
        name: value for name, value in os.environ.items() if name in _FINDING_THE_CLUSTER or not _NOT_FOR_US.match(name)
    }


def for_salloc() -> dict[str, str]:
    settings = {f"SALLOC_{name}": value for name in _OF_A_JOB if (value := job_setting(name)) is not None}
    return for_commands() | settings
