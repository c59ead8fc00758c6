---
# One task, because a task is slow on a VM. The module makes its preflight before it changes anything.
- name: Bring the emulated device to its state
  rdmacheck.fabric.rdma_emulator:
    state: "{{ rdmacheck_state }}"
    profile: "{{ rdmacheck_profile }}"
    interface: "{{ rdmacheck_interface | default(omit, true) }}"
    interfaces: "{{ rdmacheck_interfaces | default(omit, true) }}"
    device: "{{ rdmacheck_device | default(omit, true) }}"
    counter_names: "{{ rdmacheck_erdma_counter_names }}"
    port: "{{ rdmacheck_erdma_port }}"
    tx_pps: "{{ rdmacheck_erdma_tx_pps }}"
    rx_pps: "{{ rdmacheck_erdma_rx_pps }}"
    tx_bps: "{{ rdmacheck_erdma_tx_bps }}"
    rx_bps: "{{ rdmacheck_erdma_rx_bps }}"
