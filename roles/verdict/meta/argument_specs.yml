---
argument_specs:
  main:
    short_description: Fail the play on a bad verdict, and charge it only to the hosts at fault
    description:
      - The last step of the roles that judge. They import it themselves.
    author: The rdmacheck maintainers
    options:
      rdmacheck_verdict_in:
        description: The name of the variable that the task which judged has registered.
        type: str
        default: ""
