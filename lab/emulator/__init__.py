"""A software RoCEv2 device that counts as Linux's drivers do. It runs on lab nodes as one zipapp.

`core` is the protocol and does no I/O. The modules beside it connect the core to sockets, sysfs and clients.
"""
