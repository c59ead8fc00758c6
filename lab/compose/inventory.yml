---
# The nodes of compose.yml.
all:
  vars:
    ansible_user: root
    ansible_become: false
    ansible_pipelining: true
    ansible_python_interpreter: /usr/bin/python3
    ansible_ssh_common_args: -F {{ (inventory_dir ~ '/ssh_config') | quote }}
    rdmacheck_profile: rxe-7.3
    rdmacheck_interface: eth0
  hosts:
    rdmacheck-node1: {rdmacheck_management_address: 10.77.2.11}
    rdmacheck-node2: {rdmacheck_management_address: 10.77.2.12}
    rdmacheck-node3: {rdmacheck_management_address: 10.77.2.13}
