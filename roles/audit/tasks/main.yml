---
# A host that fails here stays in the play, and the next task reports it as unknown.
- name: Read the RDMA devices
  rdmacheck.fabric.rdma_snapshot:
    options_from: rdmacheck_audit_
    as_json: true
  register: rdmacheck_audit_reading
  ignore_errors: true
  ignore_unreachable: true
  vars:
    # An inventory may ask for root on behalf of other roles; an audit has no use for it.
    ansible_become: false
    ansible_pipelining: true

- name: Join the readings into a snapshot # noqa: run-once[task]
  rdmacheck.fabric.rdma_audit:
    registered: rdmacheck_audit_reading
    snapshot: "{{ rdmacheck_audit_snapshot }}"
    baseline: "{{ rdmacheck_audit_baseline }}"
    policy: "{{ rdmacheck_audit_policy or [] }}"
    results: "{{ rdmacheck_audit_results }}"
    judge: "{{ rdmacheck_audit_judge }}"
    strict: "{{ rdmacheck_audit_strict }}"
  register: rdmacheck_audit
  failed_when: rdmacheck_audit is failed and rdmacheck_audit.verdict is undefined
  run_once: true

- name: Act on the verdict
  ansible.builtin.import_role:
    name: rdmacheck.fabric.verdict
    rolespec_validate: false
  vars:
    rdmacheck_verdict_in: rdmacheck_audit
