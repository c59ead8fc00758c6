---
- name: Refuse a distribution whose packages are not known
  ansible.builtin.fail:
    msg: >-
      This host lacks {{ _rdmacheck_rxe_preflight.missing | join(", ") }}, and is of neither the Debian nor the
      Red Hat family. Install kmod, iproute2 and rdma-core with its providers, and run again.
  when: _rdmacheck_rxe_preflight.os_family not in _rdmacheck_rxe_packages

- name: Install the Debian family's packages
  ansible.builtin.apt:
    name: "{{ _rdmacheck_rxe_packages.Debian }}"
    install_recommends: false
    cache_valid_time: 3600
  become: true
  when: _rdmacheck_rxe_preflight.os_family == "Debian"

- name: Install the Red Hat family's packages
  ansible.builtin.dnf:
    name: "{{ _rdmacheck_rxe_packages.RedHat }}"
    install_weak_deps: false
  become: true
  when: _rdmacheck_rxe_preflight.os_family == "RedHat"
