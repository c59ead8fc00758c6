---
# Nothing is judged here, so that a bad audit does not keep the validation from running.
- name: Read the counters for the audit
  ansible.builtin.import_role:
    name: rdmacheck.fabric.audit
    rolespec_validate: false
  vars:
    rdmacheck_audit_snapshot: "{{ rdmacheck_nightly_run.folder }}/snapshot.json.gz"
    rdmacheck_audit_judge: false

- name: Validate
  ansible.builtin.import_role:
    name: rdmacheck.fabric.validate
    rolespec_validate: false
  vars:
    rdmacheck_validate_folder: "{{ rdmacheck_nightly_run.folder }}/evidence"
    rdmacheck_validate_dry_run: false
    rdmacheck_validate_judge: false

- name: Read what the validation added to the counters
  ansible.builtin.import_role:
    name: rdmacheck.fabric.audit
    rolespec_validate: false
  vars:
    rdmacheck_audit_snapshot: "{{ rdmacheck_nightly_run.folder }}/after.json.gz"
    rdmacheck_audit_judge: false
