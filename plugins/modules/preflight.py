# Written by `make generate` from plugins/action/preflight.py.

DOCUMENTATION = r"""
module: preflight
short_description: Validate the inventory, plan, and refuse the plan if anything stands against it
description:
  - Validate the inventory, plan, and refuse the plan if anything stands against it.
options: {}
attributes:
  check_mode:
    description: Can run in check mode, where it writes nothing.
    support: full
  diff_mode:
    description: Shows the plan in diff mode.
    support: full
notes:
  - It runs on the controller, for the cluster that the task's host stands for, and takes its other settings
    from that host's C(aliquot_*) variables.
author: The aliquot authors
"""

EXAMPLES = r"""
- name: Check the cluster and plan, which writes nothing
  aliquot.gpu.preflight:
  register: checked

- name: Show the plan if it changes something
  ansible.builtin.debug:
    var: checked.plan
  when: checked.outline.has_work
"""

RETURN = r"""
msg:
  description: What the step did, which may be empty, or why it failed.
  returned: always
  type: str
plan:
  description: The plan as C(--diff) shows it, with secrets masked.
  returned: success
  type: str
cluster_uids:
  description: Which cluster the plan was made for. It is for the later steps, and may change in any release.
  returned: success
  type: dict
outline:
  description: What is left to write. Its other keys are for the later steps, and may change in any release.
  returned: success
  type: dict
  contains:
    has_work:
      description: Whether the plan changes anything.
      returned: success
      type: bool
    mode:
      description: The sharing mode that the inventory declares.
      returned: success
      type: str
    roles:
      description: The roles that the plan is for, in order.
      returned: success
      type: list
    restarts_driver:
      description: Whether the plan restarts the GPU driver.
      returned: success
      type: bool
play:
  description: Which play made the plan. It is for the later steps, and may change in any release.
  returned: success
  type: str
"""
