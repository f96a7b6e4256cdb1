# Written by `make generate` from plugins/action/sweep.py.

DOCUMENTATION = r"""
module: sweep
short_description: Delete idle reservation pods, and the queues and CRDs if the inventory says so
description:
- Delete idle reservation pods, and the queues and CRDs if the inventory says so.
- It runs on the controller, for the cluster that the task's host stands for.
options: {}
author: The aliquot authors
"""
