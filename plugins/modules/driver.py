# Written by `make generate` from plugins/action/driver.py.

DOCUMENTATION = r"""
module: driver
short_description: Hold every node's driver before the GPU Operator changes, or restart it node by node
  afterwards
description:
- Hold every node's driver before the GPU Operator changes, or restart it node by node afterwards.
- It runs on the controller, for the cluster that the task's host stands for.
options:
  state:
    type: str
    required: true
    choices:
    - held
    - restarted
    description: Whether to hold the nodes, or to restart their driver and let them go.
author: The aliquot authors
"""
