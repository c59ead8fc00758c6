---
# For `rdmacheck nightly`, whose environment makes the role's first task hand over its options and begin nothing.
- name: Read the inventory's settings for a nightly run
  hosts: "{{ 'all' | rdmacheck.fabric.stop_if(not groups['all'], 'The inventory has no hosts.') }}"
  gather_facts: false
  tasks:
    - name: Hand them to the command
      ansible.builtin.import_role:
        name: rdmacheck.fabric.nightly
        tasks_from: begin
        rolespec_validate: false
      when: lookup('ansible.builtin.env', 'RDMACHECK_NIGHTLY_SETTINGS') | length > 0
