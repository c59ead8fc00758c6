"""Process 1 of an emulator test bed: runs commands in its network namespaces, and hands out sockets made there."""

import ctypes
import json
import os
import socket
import subprocess
import sys

CLONE_NEWNET = 0x40000000


def enter(descriptor):
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


def serve(channel, request):
    if "socket" in request:
        with socket.socket(*request["socket"]) as made:
            socket.send_fds(channel, [b"{}"], [made.fileno()])
    else:
        done = subprocess.run(request["command"], shell=True, capture_output=True, text=True, timeout=120)
        channel.send(json.dumps([done.returncode, done.stdout, done.stderr]).encode())


def main():
    channel = socket.socket(fileno=int(sys.argv[1]))
    home = os.open("/proc/self/ns/net", os.O_RDONLY)
    while message := channel.recv(1 << 16):
        request = json.loads(message)
        if request["node"]:
            with open(f"/run/netns/{request['node']}") as namespace:
                enter(namespace.fileno())
        serve(channel, request)
        enter(home)


if __name__ == "__main__":
    main()
