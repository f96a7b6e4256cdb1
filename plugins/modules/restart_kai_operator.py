# Written by `make generate` from plugins/action/restart_kai_operator.py.

DOCUMENTATION = r"""
module: restart_kai_operator
short_description: Restart KAI's operator if it started before a CRD that it must watch
description:
- Restart KAI's operator if it started before a CRD that it must watch.
- It runs on the controller, for the cluster that the task's host stands for.
options: {}
author: The aliquot authors
"""
