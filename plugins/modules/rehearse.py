# Written by `make generate` from plugins/action/rehearse.py.

DOCUMENTATION = r"""
module: rehearse
short_description: Rehearse a change on the host's cluster, and fail unless the record is a pass
description:
- Rehearse a change on the host's cluster, and fail unless the record is a pass.
- It runs on the controller, for the cluster that the task's host stands for.
options:
  to:
    type: str
    required: true
    description: The new pin set.
  mode:
    type: str
    description: The new mode. By default the inventory's.
  origin:
    type: str
    description: The old pin set. By default the inventory's.
  origin_mode:
    type: str
    description: The old mode. By default the inventory's.
  profile:
    type: str
    required: true
    choices:
    - read-only
    - smoke
    - full
    description: Of conformance.
  report_dir:
    type: str
    required: true
    description: Where the record goes.
author: The aliquot authors
"""
