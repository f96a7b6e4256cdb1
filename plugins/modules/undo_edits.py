# Written by `make generate` from plugins/action/undo_edits.py.

DOCUMENTATION = r"""
module: undo_edits
short_description: Undo what aliquot changed on namespaces and nodes
description:
- Undo what aliquot changed on namespaces and nodes.
- It runs on the controller, for the cluster that the task's host stands for.
options: {}
author: The aliquot authors
"""
