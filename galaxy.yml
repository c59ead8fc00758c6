---
namespace: rdmacheck
name: fabric
version: 0.1.0
readme: README.md
authors:
  - The rdmacheck maintainers
description: Prove that an RDMA cluster moves the bytes it should and counts them truthfully.
license:
  - GPL-3.0-or-later
tags: [infrastructure, linux, monitoring, networking, rdma]
build_ignore:
  - .*
  - "*.egg-info"
  - Makefile
  - benchmarks
  - build
  - dist
  - lab
  - pyproject.toml
  - scripts
  - src
  - tests
