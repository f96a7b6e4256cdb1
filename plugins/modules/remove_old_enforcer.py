# Written by `make generate` from plugins/action/remove_old_enforcer.py.

DOCUMENTATION = r"""
module: remove_old_enforcer
short_description: Remove the enforcer of a mode that the cluster has left
description:
  - Remove the enforcer of a mode that the cluster has left.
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
  - This is one step of a role, and most plays should use the role. It follows the plan that an earlier
    task has registered, under the name that the example shows.
author: The aliquot authors
"""

EXAMPLES = r"""
- name: Do what the role sharing_mode does
  block:
    - name: Plan, or confirm the play's plan, and take the cluster's lock if there is work
      aliquot.gpu.plan:
        role: sharing_mode
      register: __aliquot_plan
    - name: Confirm that a half-GPU pod is treated as the mode promises
      aliquot.gpu.gate:
        name: sharing_mode
    - name: Remove the enforcer of the previous mode
      aliquot.gpu.remove_old_enforcer:
  always:
    - name: Give the cluster's lock back
      aliquot.gpu.unlock:
"""

RETURN = r"""
msg:
  description: What the step did, which may be empty, or why it failed.
  returned: always
  type: str
"""
