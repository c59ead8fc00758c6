---
# Three machines of your own, with the kernel's Soft-RoCE. Replace the addresses, which are kept for documentation.
all:
  vars:
    ansible_user: admin
    # Provisioning needs root, and so does the PMA check.
    ansible_become: true
    ansible_pipelining: true
    rdmacheck_profile: kernel
    # Leave this out to use the interface of the default route.
    rdmacheck_interface: ens4
    # Kernels before 7.2 have no byte counters, so count the bytes with nftables.
    rdmacheck_plan:
      nftables: true
  hosts:
    rdma1:
      ansible_host: 192.0.2.11
    rdma2:
      ansible_host: 192.0.2.12
    rdma3:
      ansible_host: 192.0.2.13
