"""Prove that an RDMA cluster moves the bytes it should and counts them truthfully."""
