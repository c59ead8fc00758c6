---
galaxy_info:
  author: The rdmacheck maintainers
  description: Give a host the RDMA device of its erdma card, from the kernel's driver.
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
dependencies: []
