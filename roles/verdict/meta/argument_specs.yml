---
argument_specs:
  main:
    short_description: Fail the play on a bad verdict, and charge it only to the hosts at fault
    description:
      - The last step of the roles that judge. They import it themselves.
    author: The rdmacheck maintainers
    options:
      rdmacheck_verdict_of:
        description: What the task that judged has registered.
        type: dict
        default: {}
