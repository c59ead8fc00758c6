---
- name: Check that this host can have the rxe device as asked
  rdmacheck.fabric.rdma_link: &link
    name: "{{ rdmacheck_device }}"
    netdev: "{{ rdmacheck_interface or omit }}"
    state: "{{ rdmacheck_state }}"
    persistent: "{{ rdmacheck_persistent }}"
    firewall: "{{ rdmacheck_firewall }}"
  become: true
  check_mode: true
  diff: false
  changed_when: false
  register: _rdmacheck_rxe_preflight

- name: Install what is missing
  ansible.builtin.include_tasks: packages.yml
  when: rdmacheck_state == "present" and _rdmacheck_rxe_preflight.missing | length > 0

- name: Create or remove the rxe device
  rdmacheck.fabric.rdma_link: *link
  become: true
  when: _rdmacheck_rxe_preflight.steps | length > 0
