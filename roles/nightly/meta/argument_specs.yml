---
argument_specs:
  main:
    short_description: Audit against the last run, validate, save the run with its reports, and prune old runs
    description:
      - The variables of the roles C(audit) and C(validate) that say what to read, send and expect apply here too,
        such as C(rdmacheck_audit_policy) and C(rdmacheck_plan).
      - It registers C(rdmacheck_nightly), with C(verdict), C(findings), C(failed_hosts), C(folder), C(report)
        and, if a command was run, C(on_change).
      - In check mode it checks its options and the policy files, and starts no run.
    author: The rdmacheck maintainers
    options:
      rdmacheck_nightly_dir:
        description: The folder on the controller that holds the runs and the baseline. Use one for each inventory.
        type: path
        default: .rdmacheck/nightly
      rdmacheck_nightly_keep:
        description: How many runs to keep. V(0) keeps all.
        type: int
        default: 30
      rdmacheck_nightly_wait:
        description: Seconds to wait for another run in the same folder to end.
        type: float
        default: 600
      rdmacheck_nightly_accept:
        description:
          - Hosts whose present state becomes their baseline after this run, whatever its audit finds.
          - Names, shell patterns or ranges such as C(gpu[01-16]).
        type: list
        elements: str
        default: []
      rdmacheck_nightly_strict:
        description: Fail the play when the verdict is fail or unknown, once everything is saved.
        type: bool
        default: true
      rdmacheck_nightly_on_change:
        description:
          - A shell command to run on the controller when findings change, with the findings on its standard input.
          - If it fails, the play warns and the next run tries again.
        type: str
        default: ""
      rdmacheck_nightly_on_change_format:
        description: What that command reads.
        type: str
        choices: [json, text]
        default: json
      rdmacheck_nightly_on_change_timeout:
        description: Seconds after which that command is stopped.
        type: float
        default: 60
      rdmacheck_nightly_sweep:
        description:
          - Whether to sweep an InfiniBand subnet as well as checking the hosts, or in place of that.
          - It is swept from C(rdmacheck_sweep_host), by default the first. The options of
            M(rdmacheck.fabric.rdma_sweep) come from the variables C(rdmacheck_sweep_OPTION).
        type: str
        choices: [never, also, only]
        default: never
      rdmacheck_nightly_cabling:
        description: An C(ibnetdiscover) file on the controller, with the cables that the sweep should find.
        type: str
        default: ""
