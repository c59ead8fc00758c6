---
galaxy_info:
  author: The rdmacheck maintainers
  description: Audit, validate, report and prune, night after night.
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
  platforms:
    - name: GenericLinux
dependencies: []
