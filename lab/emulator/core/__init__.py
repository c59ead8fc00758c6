"""The RoCEv2 protocol, with no I/O: IP datagrams and clock ticks in, datagrams and completions out.

`device.Device` is the way in. It checks and counts each datagram and hands it to a queue pair, whose `responder`
serves the peer's requests and whose `requester` sends our own and matches the answers. What leaves goes to a
`Link`, which the daemon backs with raw sockets and tests back with a list.
"""
