"""The `rdmacheck` command."""
