---
- name: Fail the hosts that a finding names
  ansible.builtin.fail:
    msg: "{{ rdmacheck_verdict_of.faults[inventory_hostname] }}"
  when: inventory_hostname in rdmacheck_verdict_of.faults
  # The others stop here too, and nothing is counted against them.
  any_errors_fatal: true

- name: Let an enclosing block handle the failure # noqa: run-once[task]
  rdmacheck.fabric.rdma_rescue:
    msg: "{{ rdmacheck_verdict_of.msg }} No host is at fault: this one fails only so that rescue and always can run."
  run_once: true

# Ansible charges every failed task to a host, so only stopping it from outside a task blames none.
- name: Stop with no host at fault
  ansible.builtin.meta: end_play
  when: >-
    true | rdmacheck.fabric.stop_if(rdmacheck_verdict_of.fails_play,
    rdmacheck_verdict_of.msg ~ ' No host of the play is at fault.')
