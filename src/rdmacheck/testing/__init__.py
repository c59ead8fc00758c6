"""The pytest plugin: fixtures that run the checks over testinfra's hosts."""
