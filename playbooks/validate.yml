---
- name: Validate the RDMA fabric
  hosts: "{{ 'all' | rdmacheck.fabric.stop_if(not groups['all'], 'The inventory has no hosts.') }}"
  gather_facts: false
  tasks:
    - name: Validate
      ansible.builtin.import_role:
        name: rdmacheck.fabric.validate
        # The role's tasks check their own options. Checking them here too would be one more task for every host.
        rolespec_validate: false
