"""Which ports belong together, and who sends to whom."""
