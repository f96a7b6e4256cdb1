# Written by `make generate` from plugins/action/unlock.py.

DOCUMENTATION = r"""
module: unlock
short_description: Give the cluster's lock back
description:
- Give the cluster's lock back.
- It runs on the controller, for the cluster that the task's host stands for.
options: {}
author: The aliquot authors
"""
