# Written by `make generate` from plugins/action/release.py.

DOCUMENTATION = r"""
module: release
short_description: Install, upgrade or repair one component's Helm release, as planned
description:
- Install, upgrade or repair one component's Helm release, as planned.
- It runs on the controller, for the cluster that the task's host stands for.
options:
  component:
    type: str
    required: true
    choices:
    - gpu_operator
    - gpu_fractioning
    - hami_isolator
    - kai_scheduler
    - tenancy
    - gpu_pools
    description: The component whose release this is.
author: The aliquot authors
"""
