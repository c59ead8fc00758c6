"""ClusterShell's groups. By itself it would wait for ever for a command such as `sinfo` that looks one up."""

import functools
import re
import subprocess
from collections.abc import Mapping
from string import Template
from typing import Any

from ClusterShell.NodeSet import DEF_GROUPS_CONFIGS, ILLEGAL_GROUP_CHARS
from ClusterShell.NodeUtils import GroupResolverConfig, UpcallGroupSource

from rdmacheck.engine.local import ask
from rdmacheck.errors import InputError

LOOKUP_SECONDS = 30
#: The commands of groups.conf take a group's name with no quotes around it.
_SHELL_SYNTAX = re.compile(r"""[;|$`<>()'"\\\s]""")


@functools.cache
def resolver() -> Any:
    return _Resolver(DEF_GROUPS_CONFIGS, ILLEGAL_GROUP_CHARS)


class _Resolver(GroupResolverConfig):  # type: ignore[misc]
    def add_source(self, source: Any) -> None:
        super().add_source(_TimedSource(source) if isinstance(source, UpcallGroupSource) else source)


class _TimedSource(UpcallGroupSource):  # type: ignore[misc]
    def __init__(self, configured: Any) -> None:
        self.__dict__.update(vars(configured))

    def _upcall_read(self, upcall: str, arguments: Mapping[str, str]) -> str:
        if _SHELL_SYNTAX.search(group := arguments.get("GROUP", "")):
            raise InputError(f"'{group:.60}' is not a group's name")
        command = Template(self.upcalls[upcall]).safe_substitute(arguments)
        subject = f"ClusterShell's source of groups '{self.name}' (`{command:.200}`)"
        try:
            done = ask(["/bin/sh", "-c", command], LOOKUP_SECONDS, self.cfgdir)
        except subprocess.TimeoutExpired:
            raise InputError(f"{subject} gave no answer within {LOOKUP_SECONDS} s") from None
        if done.returncode:
            raise InputError(f"{subject} failed: {done.stderr.strip()[-300:] or f'status {done.returncode}'}")
        return done.stdout.strip()
