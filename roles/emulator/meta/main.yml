---
galaxy_info:
  author: The rdmacheck maintainers
  description: Give a host an emulated RDMA device that speaks RoCEv2.
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
dependencies: []
