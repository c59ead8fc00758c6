---
# The acceptance test for the proposed rxe multicast loopback. It fails on every released kernel.
workloads: []
pma: false
multicast:
  - {group: 239.192.47.91, loopback: proposed}
  - {group: "ff05::4791", loopback: proposed}
