---
galaxy_info:
  author: The rdmacheck maintainers
  description: Send RDMA traffic, account for every byte, and prove multicast delivery.
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
  platforms:
    - name: GenericLinux
dependencies: []
