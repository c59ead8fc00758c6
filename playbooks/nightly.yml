---
- name: Audit and validate the RDMA fabric, and keep the run
  hosts: "{{ 'all' | rdmacheck.fabric.stop_if(not groups['all'], 'The inventory has no hosts.') }}"
  gather_facts: false
  tasks:
    - name: Run the night
      ansible.builtin.import_role:
        name: rdmacheck.fabric.nightly
        # The role's tasks check their own options.
        rolespec_validate: false
