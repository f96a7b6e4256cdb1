# Written by `make generate` from plugins/action/preflight.py.

DOCUMENTATION = r"""
module: preflight
short_description: Validate the inventory, plan, and refuse the plan if anything stands against it
description:
- Validate the inventory, plan, and refuse the plan if anything stands against it.
- It runs on the controller, for the cluster that the task's host stands for.
options: {}
author: The aliquot authors
"""
