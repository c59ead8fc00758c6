---
- name: Take the lock and begin the run # noqa: run-once[task]
  rdmacheck.fabric.rdma_nightly:
    step: begin
    dir: "{{ rdmacheck_nightly_dir }}"
    policy: "{{ rdmacheck_audit_policy | default([], true) }}"
    wait: "{{ rdmacheck_nightly_wait }}"
    sweep: "{{ rdmacheck_nightly_sweep }}"
    cabling: "{{ rdmacheck_nightly_cabling }}"
    # These are for the last step, which is too late to refuse them.
    keep: "{{ rdmacheck_nightly_keep }}"
    accept: "{{ rdmacheck_nightly_accept or [] }}"
    strict: "{{ rdmacheck_nightly_strict }}"
    on_change: "{{ rdmacheck_nightly_on_change }}"
    on_change_format: "{{ rdmacheck_nightly_on_change_format }}"
    on_change_timeout: "{{ rdmacheck_nightly_on_change_timeout }}"
  register: rdmacheck_nightly_run
  run_once: true
