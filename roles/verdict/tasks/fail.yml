---
# The task that judged was kept from failing, since Ansible would have charged that to the first host.
- name: Record the failure for the rest of the play # noqa: run-once[task] var-naming
  ansible.builtin.set_fact:
    "{{ rdmacheck_verdict_in }}": "{{ rdmacheck_verdict_of | combine({'failed': true}) }}"
    ansible_failed_result: "{{ rdmacheck_verdict_of | combine({'failed': true}) }}"
    ansible_failed_task: {name: Fail the hosts that a finding names, action: rdmacheck.fabric.rdma_verdict}
  run_once: true

- name: Fail the hosts that a finding names
  rdmacheck.fabric.rdma_verdict:
    outcome: "{{ rdmacheck_verdict_of }}"
  register: rdmacheck_verdict_step

# Ansible charges every failed task to a host, so only stopping them from outside a task blames none.
- name: Stop the other hosts
  ansible.builtin.meta: end_play
  when: >-
    false | rdmacheck.fabric.stop_if(
      not rdmacheck_verdict_step.goes_on | default(rdmacheck_verdict_step is failed),
      rdmacheck_verdict_of.msg
      ~ (' The other hosts stop too.' if rdmacheck_verdict_of.faults else ' No host is at fault.'),
      hosts=ansible_play_batch | difference(rdmacheck_verdict_of.faults | list))
