---
# Three nodes for those who would rather run the containers themselves. See docs/labs.md.
name: rdmacheck

x-node: &node
  image: ${RDMACHECK_IMAGE:-localhost/rdmacheck-node}
  build:
    context: ..
    dockerfile: Containerfile
  cap_add: [AUDIT_WRITE, NET_ADMIN, NET_RAW, SYS_CHROOT]
  ulimits:
    nofile: 4096
    nproc: 4096
  networks: [data]
  sysctls: [net.ipv6.conf.all.disable_ipv6=0]

x-key: &key ${RDMACHECK_AUTHORIZED_KEY:?set it to your ssh public key}

services:
  node1:
    <<: *node
    container_name: rdmacheck-node1
    hostname: node1
    environment: {AUTHORIZED_KEY: *key, NUMBER: "11"}
  node2:
    <<: *node
    container_name: rdmacheck-node2
    hostname: node2
    environment: {AUTHORIZED_KEY: *key, NUMBER: "12"}
  node3:
    <<: *node
    container_name: rdmacheck-node3
    hostname: node3
    environment: {AUTHORIZED_KEY: *key, NUMBER: "13"}

networks:
  data:
    name: rdmacheck_data
    internal: true
    enable_ipv6: true
    ipam:
      config:
        # Each node gives itself 10.77.2.NUMBER and fd77:2::NUMBER.
        - {subnet: 10.77.2.0/24, ip_range: 10.77.2.128/25}
        - {subnet: "fd77:2::/64"}
