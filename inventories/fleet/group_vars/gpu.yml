---
rdmacheck_policy:
  expect:
    - devices: link_layer:InfiniBand
      ports: 8
      rate: 400
      firmware: ["28.41.*", "28.43.*"]
    - devices: link_layer:Ethernet
      ports: 1
      mtu: 9000
  limits: "{{ site_limits }}"
  waivers:
    - hosts: gpu[007-008].example.org
      devices: mlx5_4
      counter: symbol_error
      reason: New cables are on order
      expires: "2030-01-31"
