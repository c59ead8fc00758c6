---
- name: Read the plan # noqa: run-once[task]
  rdmacheck.fabric.rdma_validation:
    step: begin
    plan: "{{ rdmacheck_plan }}"
    folder: "{{ rdmacheck_validate_folder }}"
  register: rdmacheck_validate_run
  run_once: true

- name: Gather the evidence
  module_defaults:
    rdmacheck.fabric.rdma_validation:
      folder: "{{ rdmacheck_validate_run.folder }}"
      dry_run: "{{ rdmacheck_validate_dry_run }}"
  block:
    - name: Run the plan
      ansible.builtin.import_tasks: traffic.yml
  always:
    - name: Stop the agents
      rdmacheck.fabric.rdma_validation:
        step: stop

- name: Judge the evidence # noqa: run-once[task]
  rdmacheck.fabric.rdma_validation:
    step: finish
    folder: "{{ rdmacheck_validate_run.folder }}"
    dry_run: "{{ rdmacheck_validate_dry_run }}"
    save: "{{ rdmacheck_validate_save }}"
    results: "{{ rdmacheck_validate_results }}"
    strict: "{{ rdmacheck_validate_strict }}"
  register: rdmacheck_validation
  failed_when: rdmacheck_validation is failed and rdmacheck_validation.verdict is undefined
  run_once: true
  when: rdmacheck_validate_judge | bool

- name: Act on the verdict
  ansible.builtin.import_role:
    name: rdmacheck.fabric.verdict
    rolespec_validate: false
  vars:
    rdmacheck_verdict_in: rdmacheck_validation
