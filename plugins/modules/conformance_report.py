# Written by `make generate` from plugins/action/conformance_report.py.

DOCUMENTATION = r"""
module: conformance_report
short_description: Write one report, in every format, on the clusters that the suite has run on, and print
  its summary
description:
- Write one report, in every format, on the clusters that the suite has run on, and print its summary.
- It runs on the controller, for the cluster that the task's host stands for.
options:
  runs:
    type: list
    elements: dict
    required: true
    description: For each cluster, the `run` that aliquot.gpu.conform returned.
  lost:
    type: list
    elements: str
    default: []
    description: The clusters for which aliquot.gpu.conform failed. They are reported as incomplete.
author: The aliquot authors
"""
