"""A port, its counters and their growth: one model, for audits and validations alike."""
