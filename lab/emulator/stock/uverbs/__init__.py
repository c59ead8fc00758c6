"""The kernel's side of `/dev/infiniband/uverbs*`: the commands that libibverbs writes, and rxe's shared rings.

The device file is a memfd, which refuses the newer ioctl interface by itself, so the library falls back on write().
"""
