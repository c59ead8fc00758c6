---
# A few seconds on any cluster: small and large messages round each rail, and nothing else.
workloads:
  - {op: send, size: 64, count: 128}
  - {op: write, size: 1MiB, count: 2}
multicast: []
pma: false
