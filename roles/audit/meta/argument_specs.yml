---
argument_specs:
  main:
    short_description: Read every RDMA counter of the play's hosts and judge them
    description:
      - One task reads each host, without root and without leaving a file. One more judges all of them on the controller.
      - Paths are on the controller, except O(rdmacheck_audit_sysfs_root).
    options:
      rdmacheck_audit_include:
        description: Read only the devices that match these selectors.
        type: list
        elements: str
        default: []
      rdmacheck_audit_exclude:
        description: Never read the devices that match these selectors.
        type: list
        elements: str
        default: []
      rdmacheck_audit_pause_counters:
        description: Also read the interfaces' pause and PFC counters.
        type: bool
        default: false
      rdmacheck_audit_sysfs_root:
        description: Where sysfs, or a copy of it, is on the host.
        type: path
        default: /sys
      rdmacheck_audit_timeout:
        description: Seconds after which a host is unknown.
        type: float
        default: 30
      rdmacheck_audit_snapshot:
        description: Where to save the snapshot.
        type: path
        default: ""
      rdmacheck_audit_baseline:
        description: An earlier snapshot, to judge what has changed.
        type: path
        default: ""
      rdmacheck_audit_policy:
        description: Policy files and ibqueryerrors threshold files.
        type: list
        elements: path
        default: []
      rdmacheck_audit_results:
        description: Where to save the results as JSON.
        type: path
        default: ""
      rdmacheck_audit_judge:
        description: If false, only save the snapshot.
        type: bool
        default: true
      rdmacheck_audit_strict:
        description: Fail the play when the verdict is fail or unknown.
        type: bool
        default: true
      rdmacheck_policy:
        description: The host's policy, with the keys of a policy file. Usually set in group_vars.
        type: dict
