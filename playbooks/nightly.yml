---
- name: Audit and validate the RDMA fabric, and keep the run
  hosts: all
  gather_facts: false
  tasks:
    - name: Run the night
      ansible.builtin.import_role:
        name: rdmacheck.fabric.nightly
        # The role's tasks check their own options.
        rolespec_validate: false

    - name: Show the results # noqa: run-once[task]
      ansible.builtin.debug:
        msg: "{{ rdmacheck_nightly.findings + [rdmacheck_nightly.msg] }}"
      when: rdmacheck_nightly.findings is defined
      run_once: true
