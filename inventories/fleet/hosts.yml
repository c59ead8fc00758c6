---
# A mixed fleet to copy and adapt. Each group's policy is in group_vars.
gpu:
  hosts:
    gpu[001:016].example.org:
storage:
  hosts:
    store[1:4].example.org:
cloud:
  hosts:
    efa[1:2].example.org:
