---
# A cloud adapter may itself be a virtual function.
rdmacheck_audit_exclude: []

rdmacheck_policy:
  expect:
    devices: driver:efa
    ports: 4
  limits:
    rx_drops: {per_hour: 1000}
