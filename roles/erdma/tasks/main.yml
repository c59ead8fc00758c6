---
- name: Check that this host can have the erdma driver as asked
  rdmacheck.fabric.rdma_erdma: &driver
    state: "{{ rdmacheck_state }}"
    persistent: "{{ rdmacheck_persistent }}"
    port: "{{ rdmacheck_erdma_port }}"
    tx_pps: "{{ rdmacheck_erdma_tx_pps }}"
    rx_pps: "{{ rdmacheck_erdma_rx_pps }}"
    tx_bps: "{{ rdmacheck_erdma_tx_bps }}"
    rx_bps: "{{ rdmacheck_erdma_rx_bps }}"
  become: true
  check_mode: true
  diff: false
  changed_when: false
  register: _rdmacheck_erdma_preflight

- name: Install what is missing, which the same packages have as for rxe
  ansible.builtin.include_role:
    name: rdmacheck.fabric.rxe
    tasks_from: packages.yml
  vars:
    _rdmacheck_rxe_preflight: "{{ _rdmacheck_erdma_preflight }}"
  when: rdmacheck_state == "present" and _rdmacheck_erdma_preflight.missing | length > 0

- name: Load or unload the erdma driver
  rdmacheck.fabric.rdma_erdma: *driver
  become: true
  when: _rdmacheck_erdma_preflight.steps | length > 0
