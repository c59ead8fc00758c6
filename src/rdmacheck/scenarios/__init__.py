"""What a validation sends, and how it is judged. Each module here ends by naming its `SCENARIO`.

The table that lists them is `plugins/module_utils/scenarios/table.py`, beside their halves that run on nodes.
"""
