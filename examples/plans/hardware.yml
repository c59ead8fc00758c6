---
# The default workloads on every rail, in the lossless traffic class, with floors for 100 Gb/s ports.
topology: rails
traffic_class: 106
floors:
  bandwidth_gbps: 90
  latency_us: 5
