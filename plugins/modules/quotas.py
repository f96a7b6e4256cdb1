# Written by `make generate` from plugins/action/quotas.py.

DOCUMENTATION = r"""
module: quotas
short_description: Warn if the GPU quotas add up to more than a cluster of fixed size has
description:
- Warn if the GPU quotas add up to more than a cluster of fixed size has.
- It runs on the controller, for the cluster that the task's host stands for.
options: {}
author: The aliquot authors
"""
