---
- name: Refuse to do nothing
  ansible.builtin.fail:
    msg: Include this role twice, with tasks_from set to start before your tasks and to finish after them.
