---
argument_specs:
  main:
    short_description: Give a host the RDMA device of its erdma card, from the kernel's driver
    description:
      - Installs the packages that are missing, loads the driver and has it load at boot.
      - Checks the card, the kernel and the device's users before it changes anything.
    author: The rdmacheck maintainers (!UNKNOWN)
    options:
      rdmacheck_state:
        description: Whether the driver should be loaded. Removal leaves the packages.
        type: str
        choices: [present, absent]
        default: present
      rdmacheck_persistent:
        description: Whether the driver loads again after a reboot.
        type: bool
        default: true
      rdmacheck_erdma_port:
        description: Whether the emulated card's port passes packets or counts them as dropped.
        type: str
        choices: [enabled, disabled]
        default: enabled
      rdmacheck_erdma_tx_pps:
        description: The most packets that the emulated card sends in a second. V(0) is no limit.
        type: int
        default: 0
      rdmacheck_erdma_rx_pps:
        description: The most packets that the emulated card receives in a second. V(0) is no limit.
        type: int
        default: 0
      rdmacheck_erdma_tx_bps:
        description: The most bits that the emulated card sends in a second. V(0) is no limit.
        type: int
        default: 0
      rdmacheck_erdma_rx_bps:
        description: The most bits that the emulated card receives in a second. V(0) is no limit.
        type: int
        default: 0
