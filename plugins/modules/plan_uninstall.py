# Written by `make generate` from plugins/action/plan_uninstall.py.

DOCUMENTATION = r"""
module: plan_uninstall
short_description: List what uninstalling would remove, refuse if that is unsafe, and otherwise take the
  cluster's lock
description:
- List what uninstalling would remove, refuse if that is unsafe, and otherwise take the cluster's lock.
- It runs on the controller, for the cluster that the task's host stands for.
options: {}
author: The aliquot authors
"""
