"""Make testinfra's paramiko back end check host keys. As it comes, it accepts any key with a warning."""

import logging
import os
import shlex
import subprocess
from functools import cached_property
from pathlib import Path
from typing import Any

import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey
from testinfra.backend.paramiko import ParamikoBackend

_DEFAULT_FILES = {
    "userknownhostsfile": "~/.ssh/known_hosts ~/.ssh/known_hosts2",
    "globalknownhostsfile": "/etc/ssh/ssh_known_hosts /etc/ssh/ssh_known_hosts2",
}
_SSH_PORT = 22
#: paramiko logs a traceback for each failed connection, whose error we report ourselves.
_SILENT_LOG = logging.getLogger("rdmacheck.paramiko")
_SILENT_LOG.setLevel(logging.CRITICAL)


class _RefuseUnknownKey(paramiko.MissingHostKeyPolicy):
    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        raise paramiko.SSHException(
            f"Host key verification failed: the key of {hostname} ({key.fingerprint}) is in no known_hosts file. "
            "Connect once with ssh to check it and add it."
        )


class _CheckingBackend(ParamikoBackend):  # type: ignore[misc]
    def _load_ssh_config(
        self, client: Any, cfg: dict[str, Any], ssh_config: Any, ssh_config_dir: str = "~/.ssh"
    ) -> None:
        """testinfra calls this for the config file and for each that it includes. The first value wins, as in ssh."""
        for key, value in ssh_config.lookup(self.host.name).items():
            self._ssh_options.setdefault(key, value)
        super()._load_ssh_config(client, cfg, ssh_config, ssh_config_dir)

    @cached_property
    def client(self) -> paramiko.SSHClient:
        client = paramiko.SSHClient()
        client.set_log_channel(_SILENT_LOG.name)
        self._ssh_options: dict[str, str] = {}
        settings = {"hostname": self.host.name, "port": int(self.host.port or _SSH_PORT), "username": self.host.user}
        config = Path(self.ssh_config or "~/.ssh/config").expanduser()
        if self.ssh_config or config.exists():
            self._load_ssh_config(client, settings, paramiko.SSHConfig.from_path(config), str(config.parent))
        if self.ssh_identity_file:
            settings["key_filename"] = self.ssh_identity_file
        # paramiko 5 has no GSSAPI, and would crash on any config that so much as turns it off.
        settings = {key: value for key, value in settings.items() if not key.startswith("gss_")}
        name = settings["hostname"] if settings["port"] == _SSH_PORT else "[{hostname}]:{port}".format(**settings)
        for key in _known_keys(self._ssh_options.get("hostkeyalias", name), self._ssh_options):
            client.get_host_keys().add(name, key.get_name(), key)
        client.set_missing_host_key_policy(_RefuseUnknownKey())
        try:
            client.connect(**settings, password=self.host.password, timeout=self.timeout)
        except BaseException:
            client.close()
            raise
        return client


def _known_keys(name: str, options: dict[str, str]) -> list[paramiko.PKey]:
    """ssh-keygen does the looking up, because paramiko knows neither wildcards nor revocation."""
    lines = []
    for option, default in _DEFAULT_FILES.items():
        for path in map(os.path.expanduser, shlex.split(options.get(option, default))):
            if os.path.isfile(path):
                command = ["ssh-keygen", "-F", name, "-f", path]
                lines += subprocess.run(command, capture_output=True, text=True, timeout=30).stdout.splitlines()
    revoked = {line.split()[3] for line in lines if line.startswith("@revoked") and len(line.split()) > 3}
    keys = []
    for line in (line for line in lines if not line.startswith(("#", "@"))):
        try:
            entry = HostKeyEntry.from_line(line)
        except (InvalidHostKey, paramiko.SSHException):
            continue
        if entry and entry.key and entry.key.get_base64() not in revoked:
            keys.append(entry.key)
    return keys


def check_host_keys(backend: Any) -> None:
    """Changes this one back end, so that other suites in the same environment stay as they were."""
    if backend.HAS_RUN_ANSIBLE and not backend.force_ansible:
        options = {"ssh_config": backend.ssh_config, "ssh_identity_file": backend.ssh_identity_file}
        if inner := backend.ansible_runner.get_host(backend.host, **options):
            backend = inner.backend
    if type(backend) is ParamikoBackend:
        if unchecked := vars(backend).pop("client", None):
            unchecked.close()
        backend.__class__ = _CheckingBackend
