"""Plumbing that knows nothing of RDMA: files, text, host lists and typed input."""
