"""The kernel's side of `/dev/infiniband/rdma_cm`, and the messages with which two ports set up a connection.

A program's identifiers may use any of the node's devices, so they live in its broker, which starts at `manager`.
A daemon has only a `switchboard`: it passes messages between QP 1 and the brokers, and refuses what none of them wants.
"""
