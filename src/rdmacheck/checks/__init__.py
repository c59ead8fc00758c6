"""Pure functions from a saved run to results. Playbooks, pytest and the command all call `judge`."""
