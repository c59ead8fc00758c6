---
- name: Audit the RDMA devices
  hosts: "{{ 'all' | rdmacheck.fabric.stop_if(not groups['all'], 'The inventory has no hosts.') }}"
  gather_facts: false
  tasks:
    - name: Audit
      ansible.builtin.import_role:
        name: rdmacheck.fabric.audit
        # The role's tasks check their own options. Checking them here too would be a second task for every host.
        rolespec_validate: false
