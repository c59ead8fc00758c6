---
- name: Take the lock and begin the run # noqa: run-once[task]
  rdmacheck.fabric.rdma_nightly:
    step: begin
    dir: "{{ rdmacheck_nightly_dir }}"
    policy: "{{ rdmacheck_audit_policy | default([], true) }}"
    wait: "{{ rdmacheck_nightly_wait }}"
    # These are for the last step, which is too late to refuse them.
    keep: "{{ rdmacheck_nightly_keep }}"
    strict: "{{ rdmacheck_nightly_strict }}"
  register: rdmacheck_nightly_run
  run_once: true

- name: Run the night
  when: not ansible_check_mode
  block:
    - name: Gather the evidence
      ansible.builtin.import_tasks: gather.yml
  always:
    - name: Judge, report and prune # noqa: run-once[task]
      rdmacheck.fabric.rdma_nightly:
        step: finish
        dir: "{{ rdmacheck_nightly_dir }}"
        folder: "{{ rdmacheck_nightly_run.folder }}"
        keep: "{{ rdmacheck_nightly_keep }}"
        accept: "{{ rdmacheck_nightly_accept or [] }}"
        strict: "{{ rdmacheck_nightly_strict }}"
      register: rdmacheck_nightly
      failed_when: rdmacheck_nightly is failed and rdmacheck_nightly.verdict is undefined
      run_once: true

- name: Act on the verdict
  ansible.builtin.import_role:
    name: rdmacheck.fabric.verdict
    rolespec_validate: false
  vars:
    rdmacheck_verdict_of: "{{ rdmacheck_nightly }}"
