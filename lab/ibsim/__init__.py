"""A simulated InfiniBand subnet: Debian's ibsim and opensm, inside one namespace node that can sweep it."""
