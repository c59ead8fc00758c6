---
rdmacheck_audit_pause_counters: true

rdmacheck_policy:
  expect:
    devices: driver:bnxt_re
    ports: 2
    rate: 100
    mtu: 9000
  limits: "{{ site_limits }}"
