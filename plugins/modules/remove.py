# Written by `make generate` from plugins/action/remove.py.

DOCUMENTATION = r"""
module: remove
short_description: Uninstall one component, if aliquot installed it, and wait until all that its operator
  made is gone
description:
- Uninstall one component, if aliquot installed it, and wait until all that its operator made is gone.
- It runs on the controller, for the cluster that the task's host stands for.
options:
  component:
    type: str
    required: true
    choices:
    - tenancy
    - kai_scheduler
    - hami_isolator
    - gpu_fractioning
    - gpu_pools
    - gpu_operator
    description: The component to remove.
author: The aliquot authors
"""
