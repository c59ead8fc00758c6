"""Labs to try rdmacheck in, and the emulator that gives their nodes an RDMA device."""
