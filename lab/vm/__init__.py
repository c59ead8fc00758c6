"""The VM lab: QEMU guests that run a real Linux kernel on a Debian root file system."""
