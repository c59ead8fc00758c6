"""Scripts that a lab runs with the system's Python. They need no package but the standard library on the machine."""
