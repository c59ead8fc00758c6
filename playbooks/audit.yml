---
- name: Audit the RDMA devices
  hosts: all
  gather_facts: false
  tasks:
    - name: Audit
      ansible.builtin.import_role:
        name: rdmacheck.fabric.audit
        # The role's tasks check their own options. Checking them here too would be a second task for every host.
        rolespec_validate: false

    - name: Show the findings # noqa: run-once[task]
      ansible.builtin.debug:
        msg: "{{ rdmacheck_audit.findings + [rdmacheck_audit.msg] }}"
      when: rdmacheck_audit.findings is defined
      run_once: true
