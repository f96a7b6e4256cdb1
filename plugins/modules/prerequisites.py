# Written by `make generate` from plugins/action/prerequisites.py.

DOCUMENTATION = r"""
module: prerequisites
short_description: Put in place the namespaces and other objects that a release needs but does not own
description:
- Put in place the namespaces and other objects that a release needs but does not own.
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
    description: The component that is to be prepared for.
author: The aliquot authors
"""
