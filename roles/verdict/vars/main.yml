---
rdmacheck_verdict_of: "{{ lookup('ansible.builtin.vars', rdmacheck_verdict_in, default={}) }}"
