"""Reads a cluster, and has the pure planner make a Plan for it."""

from aliquot.deploy.plan.planner import make_plan

__all__ = ["make_plan"]
