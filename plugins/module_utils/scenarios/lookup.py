"""The rows of the table, by the kind of job that each runs."""

from __future__ import annotations

from types import ModuleType

from . import table

SCENARIOS = {kind: row for kind, row in vars(table).items() if isinstance(row, ModuleType)}
