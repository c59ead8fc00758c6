---
- name: Survey the ports and start the agents
  rdmacheck.fabric.rdma_validation:
    step: start

- name: Work out the jobs # noqa: run-once[task]
  rdmacheck.fabric.rdma_validation:
    step: schedule
  register: rdmacheck_validate_jobs
  run_once: true

- name: Run the jobs
  when: rdmacheck_validate_jobs.jobs > 0
  block:
    - name: Send the traffic
      rdmacheck.fabric.rdma_validation:
        step: submit

    - name: Collect the evidence
      rdmacheck.fabric.rdma_validation:
        step: collect

    - name: Look for pairs to retest # noqa: run-once[task]
      rdmacheck.fabric.rdma_validation:
        step: retest
      register: rdmacheck_validate_retests
      run_once: true

- name: Run the retests
  when: rdmacheck_validate_retests.jobs | default(0) > 0
  block:
    - name: Retest each end of a failed pair against a good port
      rdmacheck.fabric.rdma_validation:
        step: submit

    - name: Collect the retests
      rdmacheck.fabric.rdma_validation:
        step: collect
