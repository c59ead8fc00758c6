---
rdmacheck_audit_include: []
rdmacheck_audit_exclude: []
rdmacheck_audit_pause_counters: false
rdmacheck_audit_sysfs_root: /sys
rdmacheck_audit_timeout: 30
rdmacheck_audit_snapshot: ""
rdmacheck_audit_baseline: ""
rdmacheck_audit_policy: []
rdmacheck_audit_results: ""
rdmacheck_audit_judge: true
rdmacheck_audit_strict: true
