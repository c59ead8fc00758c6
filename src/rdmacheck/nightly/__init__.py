"""Nightly runs: how they are stored, the baseline that passes from one to the next, and their lock."""
