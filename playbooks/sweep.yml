---
- name: Sweep an InfiniBand subnet
  hosts: "{{ 'all' | rdmacheck.fabric.stop_if(not groups['all'], 'The inventory has no hosts.') }}"
  gather_facts: false
  tasks:
    - name: Sweep the subnet
      rdmacheck.fabric.rdma_sweep:
        options_from: rdmacheck_sweep_
        dest: "{{ rdmacheck_sweep_dest | default('sweep.json.gz') }}"
      become: true
      when: inventory_hostname == sweeper
      vars:
        # A host that --limit leaves out gives way to the play's first.
        sweeper: >-
          {{ rdmacheck_sweep_host if rdmacheck_sweep_host | default('') in ansible_play_hosts_all
             else ansible_play_hosts_all[0] }}
