"""A user at the head of the lab's Slurm."""

import contextlib
import importlib.util
import json
import os
import shlex
import subprocess
import sys
import tarfile
from pathlib import Path

import rdmacheck
from tests.lab.support import wait_until

ALL = "node[1-8]"
#: Where `install` puts rdmacheck on a node.
PREFIX = "/var/opt/site"
_LIBRARIES = "rdmacheck click msgspec rich typing_extensions ClusterShell yaml jinja2 markupsafe"
_FOR_A_POLICY = "pydantic pydantic_core annotated_types typing_inspection"


class Head:
    """Runs commands in `home`. `rdmacheck` is in their PATH, and so is none of this test run's own Python."""

    def __init__(self, lab, home, user=None):
        self.lab, self.home, self.user = lab, home, user
        libraries = [str(Path(rdmacheck.__file__).parents[1]), *sys.path[1:]]
        self.environment = {
            "HOME": str(home),
            "PATH": f"{home}/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "PYTHONPATH": os.pathsep.join(libraries),
            # As after logging in to the head. No node has this address.
            "SSH_CONNECTION": "10.77.0.253 50000 10.77.0.254 22",
        }
        # A virtualenv's Python may live in root's home.
        pythons = (os.path.realpath(sys.executable), "/usr/bin/python3")
        usable = (each for each in pythons if not self.run(each, "-c", "import msgspec, rdmacheck").returncode)
        self.python = next(usable, None)
        (home / "bin").mkdir()
        (home / "bin/rdmacheck").write_text(f'#!/bin/sh\nexec {self.python} -m rdmacheck "$@"\n')
        for path in home / "bin", home / "bin/rdmacheck":
            path.chmod(0o755)

    @contextlib.contextmanager
    def start(self, *command, env=(), **options):
        """In a process group of its own, to which Ctrl-C goes as it does on a terminal."""
        # The way in to the head drops Slurm's variables.
        settings = [f"{name}={value}" for name, value in dict(env).items()]
        words = self.lab.head_command(["env", *settings, *command], self.user)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        where = {"cwd": self.home, "env": self.environment, "start_new_session": True}
        with subprocess.Popen(words, text=True, **pipes, **where) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *command, input="", **options):
        with self.start(*command, stdin=subprocess.PIPE, **options) as process:
            output, complaints = process.communicate(input, timeout=300)
        return subprocess.CompletedProcess(command, process.returncode, output, complaints)

    def ask(self, *command, **options):
        done = self.run(*command, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def rdmacheck(self, command, *arguments, **options):
        """Through Slurm."""
        return self.run("rdmacheck", command, "--via", "slurm", "--format", "json", *arguments, **options)

    def jobs(self):
        return self.ask("squeue", "--noheader", "--format=%j %T").splitlines()

    def steps(self):
        return self.ask("squeue", "--noheader", "--steps", "--format=%j").splitlines()

    def states(self):
        return dict(map(str.split, self.ask("sinfo", "--noheader", "--Node", "--format=%N %T").splitlines()))

    def wait_until_idle(self):
        wait_until(lambda: set(self.states().values()) == {"idle"}, "every node to be idle", 180)

    @contextlib.contextmanager
    def job(self, *options):
        """The variables of a running job, with which a command is inside it."""
        hold = "env | grep ^SLURM_ | xargs -d '\\n'; cat"
        with self.start("salloc", *options, "sh", "-c", hold, stdin=subprocess.PIPE) as salloc:
            variables = dict(word.split("=", 1) for word in salloc.stdout.readline().split())
            assert variables, salloc.stderr.read()
            try:
                yield variables
            finally:
                salloc.communicate(timeout=120)


def results_of(done):
    assert done.stdout, done.stderr
    return json.loads(done.stdout)["results"]


def unknown_hosts(done):
    """With the message about each."""
    rows = (row for row in results_of(done) if (row["check"], row["verdict"]) == ("host", "unknown"))
    return {row["host"]: row["message"] for row in rows}


def passed_hosts(done):
    return sorted({row["host"] for row in results_of(done) if row["verdict"] == "pass" and row["host"]})


def install(lab, node, python):
    """A node may not see the folder that this checkout is in."""
    names = f"{_LIBRARIES} {_FOR_A_POLICY}".split()
    origins = [Path(importlib.util.find_spec(name).origin) for name in names]
    paths = [origin.parent if origin.stem == "__init__" else origin for origin in origins]
    unpack = f"mkdir -p {PREFIX}/bin {PREFIX}/lib && tar -x --no-same-owner -C {PREFIX}/lib"
    with subprocess.Popen([*lab.ssh_command(node), unpack], stdin=subprocess.PIPE) as ssh:
        with tarfile.open(fileobj=ssh.stdin, mode="w|", dereference=True) as archive:
            for path in [*paths, paths[0].with_name("ansible_collections")]:
                archive.add(path, path.name)
        ssh.stdin.close()
        assert ssh.wait(120) == 0
    put_script(
        lab, node, f"{PREFIX}/bin/rdmacheck", f'#!/bin/sh\nPYTHONPATH={PREFIX}/lib exec {python} -m rdmacheck "$@"\n'
    )


def put_script(lab, node, path, text):
    lab.run(node, f"cat > {shlex.quote(path)} && chmod 755 {shlex.quote(path)}", input=text)
