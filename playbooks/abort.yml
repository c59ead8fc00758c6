---
# Without this, the agents of an interrupted run go on until their deadline.
- name: Stop the agents of the interrupted run in rdmacheck_validate_folder
  hosts: "{{ 'all' | rdmacheck.fabric.stop_if(not groups['all'], 'The inventory has no hosts.') }}"
  gather_facts: false
  tasks:
    - name: Stop the agents and keep their evidence
      rdmacheck.fabric.rdma_validation:
        step: stop
        folder: "{{ rdmacheck_validate_folder | mandatory('Set rdmacheck_validate_folder to the evidence folder.') }}"
