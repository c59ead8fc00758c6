---
# A host that fails a reading stays in the play, and the finish reports it as unknown.
- name: Read the counters before the job
  rdmacheck.fabric.rdma_snapshot: &reading
    options_from: rdmacheck_audit_
    pause_counters: true
    ip_counters: true
    as_json: true
  register: rdmacheck_account_first
  ignore_errors: true
  ignore_unreachable: true
  vars: &as_a_user
    ansible_become: false
    ansible_pipelining: true

- name: Check the options # noqa: run-once[task]
  rdmacheck.fabric.rdma_account:
    step: start
    registered: rdmacheck_account_first
    min_bytes: "{{ rdmacheck_account_min_bytes }}"
    inherited_policy: "{{ rdmacheck_audit_policy | default([], true) }}"
    policy: "{{ rdmacheck_account_policy or [] }}"
    save: "{{ rdmacheck_account_save }}"
    results: "{{ rdmacheck_account_results }}"
  register: rdmacheck_account_start
  run_once: true

- name: Keep earlier traffic out of the job, where counters refresh late
  when: rdmacheck_account_start.settle_seconds > 0
  block:
    - name: Wait for the counters
      ansible.builtin.pause:
        seconds: "{{ rdmacheck_account_start.settle_seconds }}"

    - name: Read the counters again
      rdmacheck.fabric.rdma_snapshot: *reading
      register: rdmacheck_account_settled
      ignore_errors: true
      ignore_unreachable: true
      vars: *as_a_user
