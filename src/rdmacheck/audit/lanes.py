"""How narrow an InfiniBand link may be by design, for a host's port and a swept cable alike."""

#: In Gb/s, by lanes. A split cable gives a port two lanes from HDR on, and one from XDR on.
SLOWEST_BY_DESIGN = {1: 200, 2: 100}
