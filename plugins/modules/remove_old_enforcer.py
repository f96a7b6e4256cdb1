# Written by `make generate` from plugins/action/remove_old_enforcer.py.

DOCUMENTATION = r"""
module: remove_old_enforcer
short_description: Remove the enforcer of a mode that the cluster has left
description:
- Remove the enforcer of a mode that the cluster has left.
- It runs on the controller, for the cluster that the task's host stands for.
options: {}
author: The aliquot authors
"""
