---
- name: Begin
  ansible.builtin.import_tasks: begin.yml

- name: Run the night
  when: not ansible_check_mode
  block:
    - name: Sweep
      ansible.builtin.import_tasks: sweep.yml
      when: rdmacheck_nightly_sweep != "never"

    - name: Gather the evidence
      ansible.builtin.import_tasks: gather.yml
      when: rdmacheck_nightly_sweep != "only"
  always:
    - name: Judge, report and prune # noqa: run-once[task]
      rdmacheck.fabric.rdma_nightly:
        step: finish
        dir: "{{ rdmacheck_nightly_dir }}"
        folder: "{{ rdmacheck_nightly_run.folder }}"
        keep: "{{ rdmacheck_nightly_keep }}"
        accept: "{{ rdmacheck_nightly_accept or [] }}"
        strict: "{{ rdmacheck_nightly_strict }}"
        on_change: "{{ rdmacheck_nightly_on_change }}"
        on_change_format: "{{ rdmacheck_nightly_on_change_format }}"
        on_change_timeout: "{{ rdmacheck_nightly_on_change_timeout }}"
      register: rdmacheck_nightly
      failed_when: rdmacheck_nightly is failed and rdmacheck_nightly.verdict is undefined
      run_once: true

- name: Act on the verdict
  ansible.builtin.import_role:
    name: rdmacheck.fabric.verdict
    rolespec_validate: false
  vars:
    rdmacheck_verdict_in: rdmacheck_nightly
