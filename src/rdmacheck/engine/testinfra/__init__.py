"""Reach hosts through testinfra."""
