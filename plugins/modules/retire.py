# Written by `make generate` from plugins/action/retire.py.

DOCUMENTATION = r"""
module: retire
short_description: Remove the queue labels that namespaces should no longer have, and delete the retired
  queues
description:
- Remove the queue labels that namespaces should no longer have, and delete the retired queues.
- It runs on the controller, for the cluster that the task's host stands for.
options: {}
author: The aliquot authors
"""
