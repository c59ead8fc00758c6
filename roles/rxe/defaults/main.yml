---
rdmacheck_state: present
rdmacheck_device: rxe0
rdmacheck_interface: ""
rdmacheck_persistent: true
rdmacheck_firewall: false
