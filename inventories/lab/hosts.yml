---
# Add this to a lab's own inventory to mix devices. It holds no addresses, so it reaches nothing by itself:
#   rdmacheck lab up --nodes 4
#   rdmacheck provision -i .rdmacheck/lab/inventory.yml -i inventories/lab/hosts.yml
all:
  hosts:
    node1:
      rdmacheck_profile: rxe-7.3
    node2:
      rdmacheck_profile: rxe-6.12
    node3:
      rdmacheck_profile: erdma
      rdmacheck_erdma_counter_names: vendor
    node4:
      rdmacheck_profile: rxe-next
