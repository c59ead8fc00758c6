---
# With nothing to fail, one host skips this for all.
- name: Fail the play on a bad verdict # noqa: run-once[task]
  ansible.builtin.include_tasks: fail.yml
  when: rdmacheck_verdict_of.fails_play | default(false)
  run_once: "{{ not rdmacheck_verdict_of.fails_play | default(false) }}"
