# Written by `make generate` from plugins/action/survey.py.

DOCUMENTATION = r"""
module: survey
short_description: Read what runs on one cluster
description:
- Read what runs on one cluster. It needs only the context, so it works before there is a full inventory.
- It runs on the controller, for the cluster that the task's host stands for.
options: {}
author: The aliquot authors
"""
