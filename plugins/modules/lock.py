# Written by `make generate` from plugins/action/lock.py.

DOCUMENTATION = r"""
module: lock
short_description: Take the cluster's lock and confirm the plan, if preflight found work to do
description:
- Take the cluster's lock and confirm the plan, if preflight found work to do.
- It runs on the controller, for the cluster that the task's host stands for.
options: {}
author: The aliquot authors
"""
