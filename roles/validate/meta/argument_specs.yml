---
argument_specs:
  main:
    short_description: Send RDMA traffic, account for every byte, and prove multicast delivery
    description:
      - Runs a plan on the hosts of the play, retests the ends of any pair that fails, and judges the evidence.
      - It takes the same few tasks whatever the plan's size, and leaves nothing on the hosts.
      - In check mode it only surveys the hosts and says what would be sent.
      - It registers C(rdmacheck_validation), with C(verdict), C(findings) and C(failed_hosts).
    author: The rdmacheck maintainers
    options:
      rdmacheck_plan:
        description: A plan's file on the controller, or the plan itself. Empty means the default plan.
        type: raw
        default: ""
      rdmacheck_devices:
        description:
          - The host's ports to use, as C(DEVICE) or C(DEVICE/PORT) with shell patterns, in the order of their rails.
          - Empty means all. A port that is named here must be up.
        type: list
        elements: str
        default: []
      rdmacheck_gids:
        description: The addresses to send from, as subnets or as interfaces with shell patterns. By default, any.
        type: list
        elements: str
        default: []
      rdmacheck_switches:
        description: The switch that each of the host's devices is cabled to, where LLDP does not say.
        type: dict
        default: {}
      rdmacheck_management_address:
        description: The host's address on which the other hosts' agents reach it. Empty means the one that ssh uses.
        type: str
        default: ""
      rdmacheck_agent_port:
        description: The TCP port of the host's agent, for a firewall that needs a fixed one. V(0) takes any.
        type: int
        default: 0
      rdmacheck_validate_dry_run:
        description: Say what would be sent, and send nothing.
        type: bool
        default: false
      rdmacheck_validate_save:
        description: Where on the controller to save the run, for C(rdmacheck report).
        type: str
        default: ""
      rdmacheck_validate_results:
        description: Where on the controller to write the results as JSON.
        type: str
        default: ""
      rdmacheck_validate_strict:
        description: Fail the play when the verdict is fail or unknown.
        type: bool
        default: true
      rdmacheck_validate_folder:
        description:
          - An empty folder on the controller in which the evidence gathers. Empty means a temporary one.
          - It is removed once the run has been judged. After an interruption, C(rdmacheck report) reads it.
        type: str
        default: ""
      rdmacheck_validate_judge:
        description: Set to false to leave the evidence in its folder, unjudged.
        type: bool
        default: true
