---
# Reading a restricted virtual function can flood the kernel log.
rdmacheck_audit_exclude: [vf]

# Ansible does not merge a variable across groups, so the groups' policies refer to what they share.
site_limits:
  symbol_error: {per_hour: 60}
  port_rcv_errors: {max: 1000, per_hour: 5}
