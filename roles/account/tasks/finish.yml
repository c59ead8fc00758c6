---
- name: Wait for counters that refresh late
  ansible.builtin.pause:
    seconds: "{{ rdmacheck_account_start.settle_seconds }}"
  when: rdmacheck_account_start.settle_seconds | default(0) > 0

- name: Read the counters after the job
  rdmacheck.fabric.rdma_snapshot:
    options_from: rdmacheck_audit_
    pause_counters: true
    ip_counters: true
    as_json: true
  register: rdmacheck_account_last
  ignore_errors: true
  ignore_unreachable: true
  vars:
    ansible_become: false
    ansible_pipelining: true

- name: Judge the job # noqa: run-once[task]
  rdmacheck.fabric.rdma_account:
    step: finish
    start: "{{ rdmacheck_account_start | default({}) }}"
    before: rdmacheck_account_{{ 'settled' if rdmacheck_account_start.settle_seconds | default(0) else 'first' }}
    registered: rdmacheck_account_last
    min_bytes: "{{ rdmacheck_account_min_bytes }}"
    inherited_policy: "{{ rdmacheck_audit_policy | default([], true) }}"
    policy: "{{ rdmacheck_account_policy or [] }}"
    save: "{{ rdmacheck_account_save }}"
    results: "{{ rdmacheck_account_results }}"
    strict: "{{ rdmacheck_account_strict }}"
  register: rdmacheck_account
  failed_when: rdmacheck_account is failed and rdmacheck_account.verdict is undefined
  run_once: true

- name: Act on the verdict
  ansible.builtin.import_role:
    name: rdmacheck.fabric.verdict
    rolespec_validate: false
  vars:
    rdmacheck_verdict_in: rdmacheck_account
