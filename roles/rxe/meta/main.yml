---
galaxy_info:
  author: The rdmacheck maintainers
  description: Give a host a Soft-RoCE device from the kernel's rxe driver.
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
dependencies: []
