# Written by `make generate` from plugins/action/route.py.

DOCUMENTATION = r"""
module: route
short_description: Take the GPU Operator through each release line that lies before the pinned one
description:
- Take the GPU Operator through each release line that lies before the pinned one.
- It runs on the controller, for the cluster that the task's host stands for.
options: {}
author: The aliquot authors
"""
