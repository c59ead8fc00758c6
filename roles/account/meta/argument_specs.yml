---
argument_specs:
  main:
    short_description: Account for the RDMA traffic of your own tasks
    description:
      - Include the role twice, with C(tasks_from) set to V(start) before your tasks and to V(finish) after them.
      - It only reads, and needs no root. Paths are on the controller.
      - The audit role's C(rdmacheck_audit_include), C(rdmacheck_audit_exclude) and C(rdmacheck_audit_timeout) apply.
    options: &options
      rdmacheck_account_min_bytes:
        description: Fail unless this much, such as V(10GiB), went over RDMA.
        type: raw
        default: ""
      rdmacheck_account_policy:
        description: Policy files, after those of C(rdmacheck_audit_policy).
        type: list
        elements: path
        default: []
      rdmacheck_account_save:
        description: Where to save the run for C(rdmacheck report).
        type: path
        default: ""
      rdmacheck_account_results:
        description: Where to save the results as JSON.
        type: path
        default: ""
      rdmacheck_account_strict:
        description: Fail the play when the verdict is fail or unknown. Only the finish reads it.
        type: bool
        default: true
  start:
    short_description: Read the counters before your tasks
    options: *options
  finish:
    short_description: Read the counters again, and judge what your tasks did
    options: *options
