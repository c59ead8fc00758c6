"""A plan: what a validation sends, between whom, and how strictly it is judged."""

from rdmacheck.plan.schema import Floors, MulticastGroup, Plan, PlannedWorkload, load_plan, parse_plan

__all__ = ["Floors", "MulticastGroup", "Plan", "PlannedWorkload", "load_plan", "parse_plan"]
