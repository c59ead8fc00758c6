---
argument_specs:
  main:
    short_description: Give a host a Soft-RoCE device from the kernel's rxe driver
    description:
      - Installs the packages that are missing, loads the driver, creates the device and makes it survive a reboot.
      - Checks the kernel, the interface and the device's users before it changes anything.
    author: The rdmacheck maintainers (!UNKNOWN)
    options:
      rdmacheck_state:
        description: Whether the device should exist. Removal leaves the packages.
        type: str
        choices: [present, absent]
        default: present
      rdmacheck_device:
        description: The device's name.
        type: str
        default: rxe0
      rdmacheck_interface:
        description:
          - The Ethernet interface to put the device on.
          - If empty, an existing device stays where it is, and a new one goes on the default route's interface.
        type: str
        default: ""
      rdmacheck_persistent:
        description: Whether a systemd unit creates the device again after a reboot.
        type: bool
        default: true
      rdmacheck_firewall:
        description: Whether to open UDP 4791 in firewalld, ufw or nftables, and to close it on removal.
        type: bool
        default: false
