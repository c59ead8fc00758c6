---
- name: Validate the RDMA fabric
  hosts: all
  gather_facts: false
  tasks:
    - name: Validate
      ansible.builtin.import_role:
        name: rdmacheck.fabric.validate
        # The role's tasks check their own options. Checking them here too would be one more task for every host.
        rolespec_validate: false

    - name: Show the results # noqa: run-once[task]
      ansible.builtin.debug:
        msg: "{{ rdmacheck_validation.findings + [rdmacheck_validation.msg] }}"
      when: rdmacheck_validation.findings is defined
      run_once: true
