---
galaxy_info:
  author: The rdmacheck maintainers
  description: Fail the play on a bad verdict, and charge it only to the hosts at fault.
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
  platforms:
    - name: GenericLinux
dependencies: []
