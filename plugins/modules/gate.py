# Written by `make generate` from plugins/action/gate.py.

DOCUMENTATION = r"""
module: gate
short_description: Wait until a component, or the sharing mode, really works
description:
- Wait until a component, or the sharing mode, really works.
- It runs on the controller, for the cluster that the task's host stands for.
options:
  name:
    type: str
    required: true
    choices:
    - gpu_operator
    - gpu_pools
    - gpu_fractioning
    - hami_isolator
    - kai_scheduler
    - sharing_mode
    - all
    description: The gate to wait for, or all of them in turn.
author: The aliquot authors
"""
