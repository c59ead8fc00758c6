"""Turn a plan into jobs, and drive the agents that run them."""
