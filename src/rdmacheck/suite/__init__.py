"""The checks as a ready test suite: `pytest --pyargs rdmacheck.suite --hosts=ansible://all`."""
