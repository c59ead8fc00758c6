"""Scripts that a lab runs with the system's Python. Each stands alone and uses the standard library only."""
