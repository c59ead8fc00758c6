"""A software RoCEv2 device that counts as Linux's drivers do. It runs on lab nodes as one zipapp.

`core` is the protocol and does no I/O. `drivers` has each adapter's manners. The modules beside them connect both to
sockets, sysfs and clients.
"""
