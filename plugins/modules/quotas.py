# Written by `make generate` from plugins/action/quotas.py.

DOCUMENTATION = r"""
module: quotas
short_description: Warn if the GPU quotas add up to more than a cluster of fixed size has
description:
  - Warn if the GPU quotas add up to more than a cluster of fixed size has.
options: {}
attributes:
  check_mode:
    description: Can run in check mode, where it writes nothing.
    support: full
  diff_mode:
    description: Shows the plan in diff mode.
    support: none
notes:
  - It runs on the controller, for the cluster that the task's host stands for, and takes its other settings
    from that host's C(aliquot_*) variables.
author: The aliquot authors
"""

EXAMPLES = r"""
- name: Compare the inventory's queues with the cluster's GPUs
  aliquot.gpu.quotas:
"""

RETURN = r"""
msg:
  description: What the step did, which may be empty, or why it failed.
  returned: always
  type: str
"""
