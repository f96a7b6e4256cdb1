# Written by `make generate` from plugins/action/gate.py.

DOCUMENTATION = r"""
module: gate
short_description: Wait until a component, or the sharing mode, really works
description:
  - Wait until a component, or the sharing mode, really works.
options:
  name:
    type: str
    required: true
    choices:
      - gpu_operator
      - gpu_pools
      - gpu_fractioning
      - hami_isolator
      - kai_scheduler
      - sharing_mode
      - all
    description: The gate to wait for, or all of them in turn.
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
- name: Plan, so that the gates know what to expect
  aliquot.gpu.preflight:
  register: __aliquot_plan

- name: Wait until KAI's services and webhooks work
  aliquot.gpu.gate:
    name: kai_scheduler

- name: Wait for every component, and for the sharing mode
  aliquot.gpu.gate:
    name: all
"""

RETURN = r"""
msg:
  description: What the step did, which may be empty, or why it failed.
  returned: always
  type: str
"""
