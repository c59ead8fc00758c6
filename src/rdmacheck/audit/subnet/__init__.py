"""Judge a sweep of an InfiniBand subnet. Its findings are about cables."""
