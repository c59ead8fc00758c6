groups:
  gpu:
    expect: {ports: 2, rate: 400, firmware: "28.41.*", mtu: 4092}
limits:
  port_xmit_discards: {max: 5}
  np_cnp_sent: {per_hour: 100}
waivers:
  - {hosts: gpu02, counter: link_downed, reason: cable on order, expires: 2999-01-01}
  - {hosts: gpu04, reason: was to be replaced, expires: 2001-01-01}
