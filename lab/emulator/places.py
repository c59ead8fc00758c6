"""Where programs look for RDMA devices."""

SYSFS = "/sys/class/infiniband"
DEVICE_FILES = "/dev/infiniband"


def verbs_file_name(device: str) -> str:
    """The kernel numbers its files, so none of them can have this name."""
    return f"uverbs-{device}"
