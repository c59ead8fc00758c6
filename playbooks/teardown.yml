---
# The host variable rdmacheck_profile chooses the role: `kernel` and `erdma-pci` have the kernel's own drivers.
- name: Take away the RDMA device that provisioning gave each host
  hosts: "{{ 'all' | rdmacheck.fabric.stop_if(not groups['all'], 'The inventory has no hosts.') }}"
  gather_facts: false
  become: true
  vars:
    rdmacheck_state: absent
  tasks:
    - name: Leave alone the hosts that have no profile
      ansible.builtin.debug:
        msg: "{{ inventory_hostname }} has no rdmacheck_profile, so nothing on it was changed."
      when: rdmacheck_profile | default('', true) is falsy
      tags: [rdmacheck_no_profile]

    - name: Choose the role by profile
      ansible.builtin.include_role:
        name: "rdmacheck.fabric.{{ {'kernel': 'rxe', 'erdma-pci': 'erdma'}.get(rdmacheck_profile, 'emulator') }}"
      when: rdmacheck_profile | default('', true) is truthy
