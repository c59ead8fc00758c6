"""The pytest plugin: fixtures that run the checks over testinfra's hosts.

For annotations: `rdma` is a `node.Node`, `rdma_cluster` a `cluster.Cluster` and `rdma_pair` a `cluster.Pair`.
"""
