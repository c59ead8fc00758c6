"""A PCI card for a QEMU guest, so that Linux's own driver can drive the protocol core.

`process` runs beside QEMU. `proxy` brings it the guest's reads and writes of the `function`, and shares the guest's
`ram` with it. `cable` puts it between the guest's network card and the bridge. `erdma` is what the driver talks to.
"""
