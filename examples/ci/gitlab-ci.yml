---
# For a scheduled pipeline, on a shell runner that has rdmacheck on its PATH and reaches the nodes.
rdma-nightly:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  resource_group: rdma-fabric
  timeout: 2h
  variables:
    # Outside the checkout, so that the baseline and the trend outlive the job.
    NIGHTS: /var/lib/rdmacheck
    # Otherwise Ansible succeeds on an inventory that it cannot read.
    ANSIBLE_INVENTORY_UNPARSED_FAILED: "true"
  script:
    # Not strict, so that the play fails only when it saved no run. The last command gives the verdict.
    - >-
      ansible-playbook -i hosts.yml --forks 32 rdmacheck.fabric.nightly
      -e rdmacheck_nightly_dir="$NIGHTS" -e rdmacheck_nightly_strict=false
    - cp "$NIGHTS/latest/junit.xml" "$NIGHTS/latest/report.html" .
    - rdmacheck report "$NIGHTS"
  artifacts:
    when: always
    paths: [report.html]
    reports:
      junit: junit.xml
