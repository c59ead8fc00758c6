---
argument_specs:
  main:
    short_description: Give a host an emulated RDMA device
    description:
      - Runs the RoCEv2 emulator, as a service where there is systemd. The host needs only Python 3.8.
      - A second run changes nothing. A new setting or a new rdmacheck restarts the device, and so zeroes its counters.
    author: The rdmacheck maintainers
    options:
      rdmacheck_state:
        description: Whether the emulator is installed and running.
        type: str
        choices: [present, absent]
        default: present
      rdmacheck_profile:
        description: The driver to behave as. V(rxe-next) has behaviour that no rxe release has.
        type: str
        choices: [rxe-7.3, rxe-6.12, rxe-next, erdma, mlx5, bnxt_re, irdma]
        default: rxe-7.3
      rdmacheck_interface:
        description: The network interface that carries the device's traffic. By default, that of the default route.
        type: str
      rdmacheck_interfaces:
        description: In place of O(rdmacheck_interface), up to eight interfaces that each get a device, numbered from 0.
        type: list
        elements: str
      rdmacheck_device:
        description: The device's name. By default the driver's own, such as V(rxe0) or V(mlx5_0).
        type: str
      rdmacheck_erdma_counter_names:
        description: Whose names erdma's counters have.
        type: str
        choices: [upstream, vendor]
        default: upstream
      rdmacheck_erdma_port:
        description: Whether erdma's port passes packets or counts them as dropped.
        type: str
        choices: [enabled, disabled]
        default: enabled
      rdmacheck_erdma_tx_pps:
        description: The most packets that erdma sends in a second. V(0) is no limit.
        type: int
        default: 0
      rdmacheck_erdma_rx_pps:
        description: The most packets that erdma receives in a second. V(0) is no limit.
        type: int
        default: 0
      rdmacheck_erdma_tx_bps:
        description: The most bits that erdma sends in a second. V(0) is no limit.
        type: int
        default: 0
      rdmacheck_erdma_rx_bps:
        description: The most bits that erdma receives in a second. V(0) is no limit.
        type: int
        default: 0
