# Written by `make generate` from plugins/action/select_profiles.py.

DOCUMENTATION = r"""
module: select_profiles
short_description: Label each time-sliced node with its device plugin profile, and take ours off every
  other node
description:
- Label each time-sliced node with its device plugin profile, and take ours off every other node.
- It runs on the controller, for the cluster that the task's host stands for.
options:
  component:
    type: str
    required: true
    choices:
    - gpu_operator
    - gpu_pools
    description: The component whose release has just brought the profiles.
author: The aliquot authors
"""
