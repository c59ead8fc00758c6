---
# A sweep that cannot be taken is unknown in the report, and the hosts are still checked.
- name: Sweep the subnet
  rdmacheck.fabric.rdma_sweep:
    options_from: rdmacheck_sweep_
    dest: "{{ rdmacheck_nightly_run.folder }}/sweep.json.gz"
    since: ""
  register: rdmacheck_nightly_swept
  become: true
  ignore_errors: true
  ignore_unreachable: true
  when: >-
    inventory_hostname == (rdmacheck_sweep_host if rdmacheck_sweep_host | default('') in ansible_play_hosts_all
    else ansible_play_hosts_all[0])
