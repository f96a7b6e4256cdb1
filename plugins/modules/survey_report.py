# Written by `make generate` from plugins/action/survey_report.py.

DOCUMENTATION = r"""
module: survey_report
short_description: Print the fleet's survey as one table, and write a starting inventory if one is asked
  for
description:
- Print the fleet's survey as one table, and write a starting inventory if one is asked for.
- It runs on the controller, for the cluster that the task's host stands for.
options:
  fleet:
    type: dict
    required: true
    description: Each cluster's survey, by its name.
author: The aliquot authors
"""
