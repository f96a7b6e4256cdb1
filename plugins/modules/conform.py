# Written by `make generate` from plugins/action/conform.py.

DOCUMENTATION = r"""
module: conform
short_description: Run the conformance suite on one cluster
description:
- Run the conformance suite on one cluster. A bad verdict is a result, so that the fleet's report has
  it too.
- It runs on the controller, for the cluster that the task's host stands for.
options: {}
author: The aliquot authors
"""
